package settings

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf16"
)

const sample = `# ours
name: node1
podRange: 10.200.0.0/16
nodeLostAfter: 15s
noNode: true
registries:
  10.0.0.5:5000:
    plainHTTP: true
`

func read(t *testing.T, text, flags string) (*Settings, error) {
	t.Helper()
	s, path := New(), filepath.Join(t.TempDir(), "coracle.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := s.GiveFlags(flags); err != nil {
		t.Fatal(err)
	}
	return s, s.Read(path)
}

func asUTF16(text string) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		out = append(out, byte(unit), byte(unit>>8))
	}
	return string(out)
}

var savedForms = map[string]string{
	"clean":           sample,
	"CRLF and BOM":    "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n"),
	"no last newline": strings.TrimSpace(sample),
	"empty documents": "---\n---\n" + sample + "---\n",
	"two documents":   strings.Replace(sample, "noNode", "---\nnoNode", 1),
	"quotes":          strings.Replace(sample, "15s", `"15s"`, 1),
	"an empty key":    sample + "server:\n",
	"yes for true":    strings.ReplaceAll(sample, "true", "yes"),
}

func TestEverySavedFormReadsAlike(t *testing.T) {
	check := func(form, text string) {
		s, err := read(t, text, "")
		if err != nil || s.Name != "node1" || s.PodRange.String() != "10.200.0.0/16" || s.NodeLostAfter != 15*time.Second ||
			!s.NoNode || s.Port != 6443 || !s.Registries["10.0.0.5:5000"].PlainHTTP {
			t.Errorf("%s: %+v, %v", form, s, err)
		}
	}
	for form, text := range savedForms {
		check(form, text)
	}
	check("UTF-16", asUTF16(sample))
}

func TestAFaultIsNamedInOneLine(t *testing.T) {
	for text, want := range map[string]string{
		"podrange: 10.0.0.0/16":                      `unknown key "podrange"; the keys are address, join, name, noNode, nodeLostAfter, podRange,`,
		"colour:":                                    `unknown key "colour"`,
		"name: a\n---\ncolour: red":                  `unknown key "colour"`,
		"registrys:\n  docker.io: {}":                `unknown key "registrys"`,
		"registries:\n  docker.io:\n    mirror: [a]": `line 3: unknown key "mirror"`,
		"registries:\n  docker.io:\n    mirrors: a":  `line 3: mirrors is a list`,
		"name: [a]":                                  `name takes one value`,
		"name: a\nname: b":                           `"name" is set twice`,
		"name: a\n---\nname: b":                      `"name" is set twice`,
		"nodeLostAfter: 15":                          `nodeLostAfter cannot be "15"; write it like 3s`,
		"port: 70000":                                `port cannot be "70000"`,
		"address: server1":                           `address cannot be "server1"`,
		"name=a":                                     `write each setting as "key: value"`,
		"name: a\n\tport: 1":                         `line 2`,
		strings.Repeat("#", maxSize+1):               `larger than 1 MiB`,
	} {
		if _, err := read(t, text, "--port 1"); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%.40q: got %v, want %s", text, err, want)
		}
	}
}

func TestAFlagWinsOverTheFile(t *testing.T) {
	if s, err := read(t, sample, "--node-lost-after 3s"); err != nil || s.NodeLostAfter != 3*time.Second || s.Name != "node1" {
		t.Errorf("%+v, %v", s, err)
	}
}

func TestChecksNameWhereAValueCameFrom(t *testing.T) {
	s, _ := read(t, "podRange: 10.96.0.0/12", "--address 192.168.1.1")
	if err := s.CheckServer(); err == nil || !strings.Contains(err.Error(), "coracle.yaml: podRange 10.96.0.0/12 overlaps --service-range") {
		t.Error(err)
	}
}

func TestANodeTakesOnlyWhatDiffers(t *testing.T) {
	for line, want := range map[string]string{
		"": "", // from the first release
		"--port 6443 --pod-range 10.200.0.0/16 --service-range 10.97.0.0/16 --node-lost-after 3s": "serviceRange: 10.97.0.0/16 " + mark + "\n",
	} {
		s, _ := read(t, sample, "")
		if err := s.GiveSome(line, "port", "pod-range", "service-range"); err != nil {
			t.Fatal(err)
		}
		if text, err := s.WithGiven(); err != nil || string(text) != sample+want {
			t.Errorf("%q: got %s, %v", line, text, err)
		}
	}
}

func TestTheUsersLinesAreNeverChanged(t *testing.T) {
	for _, c := range []struct{ text, flags, want string }{
		{sample, "--name node2", "sets name to node1, not node2"},
		{"{name: a}", "--port 1", "put `port: 1` in it yourself"},
		{asUTF16(sample), "--port 1", "put `port: 1` in it yourself"},
	} {
		s, _ := read(t, c.text, c.flags)
		if _, err := s.WithGiven(); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %s", c.flags, err, c.want)
		}
	}
}

// Whatever a series of commands gives is read back, changes nothing a second time, and leaves no trace after a reset.
func TestGivenSettingsComeAndGo(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	servers := []string{"a", "010", "1e3", "no", "null", "~", "a#b", "[a", `"`, "*x", "10.0.0.1"}
	for form, original := range savedForms {
		text := original
		for range 10 {
			port, join := strconv.Itoa(1+random.IntN(3)), servers[random.IntN(len(servers))]
			flags := "--name node1 --port " + port + " --join " + join
			s, _ := read(t, text, flags)
			written, err := s.WithGiven()
			if text = string(written); err != nil {
				t.Fatalf("%s, %s: %v", form, flags, err)
			}
			if s, err = read(t, text, ""); err != nil || s.Join != join || strconv.Itoa(int(s.Port)) != port {
				t.Fatalf("%s, %s: read back %+v, %v", form, flags, s, err)
			}
			s, _ = read(t, text, flags)
			if again, _ := s.WithGiven(); string(again) != text {
				t.Fatalf("%s, %s: the second time wrote\n%s", form, flags, again)
			}
		}
		if left := string(WithoutOurs([]byte(text))); strings.TrimSpace(left) != strings.TrimSpace(original) {
			t.Errorf("%s: a reset left\n%s", form, left)
		}
	}
}

func TestTheManualHasEveryKey(t *testing.T) {
	page, err := os.ReadFile("../../docs/settings.md")
	if err != nil {
		t.Fatal(err)
	}
	for key := range New().flagsByKey() {
		if !strings.Contains(string(page), "| `"+key+"` |") {
			t.Errorf("docs/settings.md lacks %s", key)
		}
	}
	_, example, _ := strings.Cut(string(page), "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	if s, err := read(t, example, ""); err != nil || len(s.Registries) == 0 {
		t.Errorf("its example: %v", err)
	}
}
