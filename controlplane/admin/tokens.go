package admin

import (
	"encoding/json"
	"io"
	"net/http"
	"time"

	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"

	"coracle/controlplane/tokens"
)

func (a *Admin) listTokens(w http.ResponseWriter, r *http.Request) error {
	all, err := a.Tokens.List(r.Context())
	if err == nil {
		responsewriters.WriteRawJSON(http.StatusOK, all, w)
	}
	return err
}

// createToken answers with the token, which nobody can read again.
func (a *Admin) createToken(w http.ResponseWriter, r *http.Request) error {
	var asked struct {
		Role        tokens.Role
		Life        time.Duration
		Description string
	}
	if err := json.NewDecoder(io.LimitReader(r.Body, 1<<16)).Decode(&asked); err != nil {
		return err
	}
	token, err := a.Tokens.Create(r.Context(), asked.Role, asked.Life, asked.Description)
	if err == nil {
		_, _ = io.WriteString(w, token.String())
	}
	return err
}

func (a *Admin) revokeToken(_ http.ResponseWriter, r *http.Request) error {
	return a.Tokens.Revoke(r.Context(), r.URL.Query().Get("id"))
}
