package version

import "fmt"

// ProtocolHeader carries a Speaker on every call between Coracle's programs.
const ProtocolHeader = "coracle-protocol"

// Speaker is a program's release, with the oldest and the newest protocol that it speaks.
// Optional fields, rows and calls raise only Newest. Oldest rises when they stop being optional.
type Speaker struct {
	Release        string
	Oldest, Newest int
}

// Own describes this program.
func Own() Speaker { return Speaker{Coracle, 1, 2} }

const speakerFormat = "%s %d-%d"

func (s Speaker) String() string { return fmt.Sprintf(speakerFormat, s.Release, s.Oldest, s.Newest) }

// ParseSpeaker reads a ProtocolHeader. Only the first release sends none, and one that makes no sense shares no protocol.
func ParseSpeaker(header string) (s Speaker) {
	if header == "" {
		return Speaker{"v0.1.0", 1, 1}
	}
	if _, err := fmt.Sscanf(header, speakerFormat, &s.Release, &s.Oldest, &s.Newest); err != nil {
		return Speaker{Release: "an unknown release"}
	}
	return s
}

// Agree fails unless two programs share a protocol. Each comes with what the message is to call it.
func Agree(name string, s Speaker, otherName string, other Speaker) error {
	if max(s.Oldest, other.Oldest) <= min(s.Newest, other.Newest) {
		return nil
	}
	if s.Newest > other.Newest {
		name, s, otherName, other = otherName, other, name, s
	}
	return fmt.Errorf("%s is %s and speaks protocol %d at most, but %s is %s and needs %d at least; upgrade %[1]s",
		name, s.Release, s.Newest, otherName, other.Release, other.Oldest)
}
