// Package jointoken is the format of the token with which a node joins. It
// proves the node to the server by a secret, and the server to the node by
// the hash of the cluster's certificate authority.
package jointoken

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"strings"
)

const prefix = "coracle1"

// Token is written as coracle1.<authority hash>.<secret>.
type Token struct {
	AuthorityHash, Secret string
}

// New returns a token with a fresh secret.
func New(authority *x509.Certificate) Token { return Token{Hash(authority), rand.Text()} }

// Hash returns the fingerprint of a certificate.
func Hash(certificate *x509.Certificate) string {
	sum := sha256.Sum256(certificate.Raw)
	return hex.EncodeToString(sum[:])
}

// ID names the token of a secret in a list, and gives nothing away.
func ID(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:6])
}

// Parse reads a token, ignoring the white space and byte order mark that editors add.
func Parse(text string) (Token, error) {
	parts := strings.Split(strings.Trim(text, " \t\r\n\ufeff"), ".")
	if len(parts) != 3 || parts[0] != prefix || len(parts[1]) != 2*sha256.Size || parts[2] == "" {
		return Token{}, errors.New("not a join token; copy the whole of one from `coracle token create`")
	}
	return Token{parts[1], parts[2]}, nil
}

func (t Token) String() string { return prefix + "." + t.AuthorityHash + "." + t.Secret }
