package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"sigs.k8s.io/yaml"

	"coracle/agent/images"
)

// DefaultSettingsFile is read if it exists.
const DefaultSettingsFile = "/etc/coracle/agent.yaml"

// Settings is the content of the settings file.
type Settings struct {
	Registries images.Registries `json:"registries"`
}

// ReadSettings refuses a key that it does not know.
func ReadSettings(path string) (Settings, error) {
	var settings Settings
	text, err := os.ReadFile(path)
	if path == DefaultSettingsFile && errors.Is(err, fs.ErrNotExist) {
		return settings, nil
	}
	if err == nil {
		err = yaml.UnmarshalStrict(text, &settings)
	}
	if err != nil {
		return settings, fmt.Errorf("read the settings in %s: %w; docs/images.md has their form", path, err)
	}
	return settings, nil
}
