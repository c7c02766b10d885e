package jointoken

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"coracle/internal/retry"
)

// Read reads the token in a file. Every failure is a refusal, but for a file that is not there yet.
func Read(path string) (Token, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Token{}, err
	} else if err != nil {
		return Token{}, retry.Refusal(err)
	}
	token, err := Parse(string(text))
	if err != nil {
		return token, retry.Refusal(fmt.Errorf("read %s: %w", path, err))
	}
	return token, nil
}

// Trust picks from a server's chain the authority that the token names, and returns
// settings that accept only that authority's certificates for serverName. Nothing is
// sent on this first connection, so it needs no other check.
func (t Token) Trust(ctx context.Context, server, serverName string) (*tls.Config, *x509.Certificate, error) {
	ctx, cancel := context.WithTimeout(ctx, retry.HandshakeTimeout)
	defer cancel()
	raw, err := retry.Dial(ctx, server)
	if err != nil {
		return nil, nil, err
	}
	conn := tls.Client(raw, &tls.Config{InsecureSkipVerify: true, NextProtos: []string{"h2"}})
	defer conn.Close()
	if err := conn.HandshakeContext(ctx); err != nil {
		return nil, nil, err
	}
	for _, certificate := range conn.ConnectionState().PeerCertificates {
		if Hash(certificate) == t.AuthorityHash {
			return Trusting(certificate, serverName), certificate, nil
		}
	}
	return nil, nil, retry.Refusal(fmt.Errorf("the server at %s is not the one that issued the token: its CA has another hash; check the address, or copy the token from it again", server))
}

// Trusting returns settings that accept only an authority's certificates for serverName.
func Trusting(authority *x509.Certificate, serverName string) *tls.Config {
	pool := x509.NewCertPool()
	pool.AddCert(authority)
	return &tls.Config{RootCAs: pool, ServerName: serverName, Time: func() time.Time {
		// A clock from before the cluster was made is wrong, and no reason to distrust its server.
		return slices.MaxFunc([]time.Time{time.Now(), authority.NotBefore}, time.Time.Compare)
	}}
}
