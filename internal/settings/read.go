package settings

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v2"
)

const (
	// formerFile is the name that the file had when only the agent read it.
	formerFile = Dir + "/agent.yaml"
	maxSize    = 1 << 20
)

// document is the file's content. Its other keys are left for their flags to parse.
type document struct {
	Registries map[string]Registry `yaml:"registries"`
	Others     map[string]scalar   `yaml:",inline"`
}

// scalar is a value as it was written, or nested if it is a list or a map.
type scalar string

const nested scalar = "\x00"

func (s *scalar) UnmarshalYAML(decode func(any) error) error {
	if decode((*string)(s)) != nil {
		*s = nested
	}
	return nil
}

func (s scalar) assignTo(flag *pflag.Flag) error {
	var yes bool
	if flag.Value.Type() == "bool" && yaml.Unmarshal([]byte(s), &yes) == nil {
		s = scalar(strconv.FormatBool(yes))
	}
	return flag.Value.Set(string(s))
}

// Read takes from a file every setting that no flag has given. An empty path
// means the machine's own file, which need not exist.
func (s *Settings) Read(path string) (err error) {
	if s.Path = path; path == "" {
		if s.Path, err = ownFile(); err != nil {
			return err
		}
	}
	text, err := readFile(s.Path)
	if err == nil || path == "" && errors.Is(err, fs.ErrNotExist) {
		err = s.take(text)
	}
	if err != nil {
		return fmt.Errorf("read the settings in %s: %w", s.Path, err)
	}
	return nil
}

func ownFile() (string, error) {
	if _, err := os.Stat(formerFile); err != nil {
		return File, nil //nolint:nilerr // reading File reports what is wrong with the folder
	}
	if _, err := os.Stat(File); err == nil {
		return "", fmt.Errorf("both %s and %s exist; move the settings of the second into the first, and remove it", File, formerFile)
	}
	return formerFile, nil
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxSize+1))
	if len(text) > maxSize {
		return nil, errors.New("it is larger than 1 MiB")
	}
	return text, err
}

func (s *Settings) take(text []byte) error {
	content, err := parse(text)
	if err != nil {
		return err
	}
	s.text, s.Registries = text, content.Registries
	flags, scratch := s.flagsByKey(), New()
	for _, key := range slices.Sorted(maps.Keys(content.Others)) {
		flag, value := flags[key], content.Others[key]
		if flag == nil {
			return fmt.Errorf("unknown key %q; the keys are %s and registries", key, strings.Join(slices.Sorted(maps.Keys(flags)), ", "))
		}
		if flag.Changed {
			// The flag wins, but a fault in the file is still one.
			flag = scratch.flags.Lookup(flag.Name)
		}
		if value == "" {
			continue
		}
		if value == nested {
			return fmt.Errorf("%s takes one value, not a list or further keys", key)
		}
		if value.assignTo(flag) != nil {
			return fmt.Errorf("%s cannot be %q; write it like %s", key, value, example(flag))
		}
	}
	return nil
}

func example(flag *pflag.Flag) string {
	if flag.DefValue == "" {
		return "192.168.56.10"
	}
	return flag.DefValue
}

func (s *Settings) flagsByKey() map[string]*pflag.Flag {
	flags := map[string]*pflag.Flag{}
	s.flags.VisitAll(func(flag *pflag.Flag) { flags[keyOf(flag.Name)] = flag })
	return flags
}

// parse reads all of the text's documents as one, in which no key may come twice.
func parse(text []byte) (all document, err error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.SetStrict(true)
	all = document{Registries: map[string]Registry{}, Others: map[string]scalar{}}
	for {
		var next document
		if err := decoder.Decode(&next); errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return all, inPlainWords(err)
		}
		if err := errors.Join(merge(all.Registries, next.Registries), merge(all.Others, next.Others)); err != nil {
			return all, err
		}
	}
}

func merge[V any](into, from map[string]V) error {
	for key, value := range from {
		if _, twice := into[key]; twice {
			return fmt.Errorf("%q is set twice", key)
		}
		into[key] = value
	}
	return nil
}

// inPlainWords keeps the first of the decoder's complaints, without its Go types.
func inPlainWords(err error) error {
	faults, ok := errors.AsType[*yaml.TypeError](err)
	if !ok {
		return errors.New(strings.TrimPrefix(err.Error(), "yaml: "))
	}
	fault := faults.Errors[0]
	for pattern, plain := range map[string]string{
		`field (.*) not found in type .*`:           `unknown key "$1"; a registry has ca, mirrors and plainHTTP`,
		`(?:field|key) "?(.*?)"? already set in.*`:  `"$1" is set twice`,
		`(?s)cannot unmarshal .* into string`:       `one value goes here, not a list or further keys`,
		`(?s)cannot unmarshal .* into \[\]string`:   `mirrors is a list; write it like ["https://mirror.example.com"]`,
		`(?s)cannot unmarshal .* into bool`:         `write true or false`,
		`(?s)cannot unmarshal .* into .*settings.*`: `write each setting as "key: value"`,
	} {
		fault = regexp.MustCompile(pattern).ReplaceAllString(fault, plain)
	}
	return errors.New(fault)
}

// OwnFiles are the names that the machine's own file may have.
func OwnFiles() []string { return []string{File, formerFile} }
