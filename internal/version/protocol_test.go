package version

import (
	"fmt"
	"testing"
)

func TestProgramsAgreeIfTheyShareAProtocol(t *testing.T) {
	server := Speaker{"v0.5.0", 3, 4}
	for header, want := range map[string]string{
		server.String(): "<nil>",
		"v0.4.0 2-3":    "<nil>",
		"v0.6.0 4-9":    "<nil>",
		"":              "the agent is v0.1.0 and speaks protocol 1 at most, but the server is v0.5.0 and needs 3 at least; upgrade the agent",
		"v0.9.0 5-6":    "the server is v0.5.0 and speaks protocol 4 at most, but the agent is v0.9.0 and needs 5 at least; upgrade the server",
		"nonsense":      "the agent is an unknown release and speaks protocol 0 at most, but the server is v0.5.0 and needs 3 at least; upgrade the agent",
	} {
		if got := fmt.Sprint(Agree("the agent", ParseSpeaker(header), "the server", server)); got != want {
			t.Errorf("%q: got %s", header, got)
		}
	}
	if err := Agree("this release", Own(), "the first", ParseSpeaker("")); err != nil {
		t.Error(err)
	}
}
