package servers

import (
	"context"
	"errors"
	"net/http"

	"coracle/internal/version"
)

// mismatch is the error between two servers that share no protocol.
type mismatch struct{ error }

func agree(other string, header http.Header) error {
	if err := version.Agree("this server", version.Own(), other, version.ParseSpeaker(header.Get(version.ProtocolHeader))); err != nil {
		return mismatch{err}
	}
	return nil
}

// CheckVersions fails if a server that can be reached shares no protocol with this one.
// Each server does so as it starts, so the one that came last is the one that stays out.
func (p *Port) CheckVersions(ctx context.Context) error {
	for _, server := range p.List(ctx) {
		if cause, mismatched := errors.AsType[mismatch](server.fault); mismatched {
			return cause
		}
	}
	return nil
}
