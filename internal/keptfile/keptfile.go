// Package keptfile holds secrets that are made once and then kept, such as keys.
package keptfile

import (
	"crypto/ecdsa"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/moby/sys/atomicwriter"
	"k8s.io/client-go/util/keyutil"
)

// Load parses the file at path. Where there is none, it first stores what
// create returns, durably and with mode 0600. A damaged file is never replaced.
func Load[T any](path string, create func() ([]byte, error), parse func([]byte) (T, error)) (T, error) {
	var value T
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if data, err = create(); err == nil {
			err = atomicwriter.WriteFile(path, data, 0o600)
		}
	}
	if err != nil {
		return value, err
	}
	if value, err = parse(data); err != nil {
		return value, fmt.Errorf("read %s: %w", path, err)
	}
	return value, nil
}

// ParseKey reads an elliptic-curve private key in PEM form.
func ParseKey(pem []byte) (*ecdsa.PrivateKey, error) {
	parsed, err := keyutil.ParsePrivateKeyPEM(pem)
	if err != nil {
		return nil, err
	}
	key, ok := parsed.(*ecdsa.PrivateKey)
	if !ok {
		return nil, errors.New("not an elliptic-curve key")
	}
	return key, nil
}
