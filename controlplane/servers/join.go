package servers

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"time"

	"coracle/controlplane/pki"
	"coracle/controlplane/store"
	"coracle/internal/jointoken"
	"coracle/internal/retry"
	"coracle/internal/version"
	"coracle/proto"
)

// copyPatience is how long a joining server may take to copy the store before it starts over.
const copyPatience = 10 * time.Minute

// FetchKeys trades the server token in a file for the cluster's keys. Server is a host and port.
// It tries until it has them or is refused.
func FetchKeys(ctx context.Context, log *slog.Logger, server, tokenFile string) (keys pki.Keys, err error) {
	err = retry.Until(ctx, log.With("server", server), "join", func() error {
		token, err := jointoken.Read(tokenFile)
		if err != nil {
			return err
		}
		trust, _, err := token.Trust(ctx, server, proto.ServerName)
		if err != nil {
			return err
		}
		return call(ctx, newClient(trust), http.MethodPost, server, keysPath, token.Secret, nil, decodeInto(&keys))
	})
	return keys, err
}

// Join asks a server to admit this one, and copies the store into the folder. The port must be served.
func (p *Port) Join(ctx context.Context, log *slog.Logger, server string, folder *store.Folder) error {
	return retry.Until(ctx, log.With("server", server), "join", func() error {
		ctx, cancel := context.WithTimeout(ctx, copyPatience)
		defer cancel()
		var members []store.Member
		if err := call(ctx, p.client, http.MethodPost, server, joinPath, "", joinRequest{p.Peering.Address, p.settings}, decodeInto(&members)); err != nil {
			return err
		}
		log.Info("copying the store; the other servers must be able to reach this one", "address", p.Peering.Address)
		return folder.Join(ctx, p.Peering, members)
	})
}

func newClient(settings *tls.Config) *http.Client {
	return &http.Client{Transport: &http.Transport{
		TLSClientConfig: settings.Clone(), DisableKeepAlives: true,
		DialContext: (&net.Dialer{Timeout: 2 * time.Second}).DialContext, TLSHandshakeTimeout: 5 * time.Second, ResponseHeaderTimeout: 20 * time.Second,
	}}
}

func decodeInto(value any) func(io.Reader) error {
	return func(body io.Reader) error { return json.NewDecoder(body).Decode(value) }
}

func call(ctx context.Context, client *http.Client, method, server, path, secret string, body any, take func(io.Reader) error) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, method, "https://"+server+path, bytes.NewReader(encoded))
	if err != nil {
		return retry.Refusal(err)
	}
	request.Header.Set("Authorization", "Bearer "+secret)
	request.Header.Set(version.ProtocolHeader, version.Own().String())
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if err := agree("the server at "+request.URL.Hostname(), response.Header); err != nil {
		return retry.Refusal(err)
	}
	if response.StatusCode == http.StatusOK {
		return take(response.Body)
	}
	text, _ := io.ReadAll(io.LimitReader(response.Body, 1<<12))
	if err = errors.New(string(bytes.TrimSpace(text))); response.StatusCode == http.StatusForbidden {
		return retry.Refusal(err)
	}
	return fmt.Errorf("%s answers: %w", server, err)
}
