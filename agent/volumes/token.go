package volumes

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

const (
	tokenPatience = 10 * time.Second
	maxTokenAge   = 24 * time.Hour
)

type tokenKey struct {
	audience string
	lifetime time.Duration
}

type token struct {
	text    string
	refresh time.Time
	renewal int64
}

// token asks for a new token once the last has used four fifths of its life.
func (s *Set) token(ctx context.Context, source *corev1.ServiceAccountTokenProjection, in Inputs) (string, error) {
	key := tokenKey{source.Audience, time.Duration(ptr.Deref(source.ExpirationSeconds, 3600)) * time.Second}
	now := time.Now()
	if known := s.tokens[key]; known.renewal == in.Renewal && now.Before(known.refresh) {
		return known.text, nil
	}
	ctx, cancel := context.WithTimeout(ctx, tokenPatience)
	defer cancel()
	text, expires, err := in.Token(ctx, in.Pod, key.audience, key.lifetime)
	if err != nil {
		return "", fmt.Errorf("failed to fetch token: %w", err)
	}
	// The floor keeps a clock that is ahead of the server's from asking without pause.
	age := max(min(expires.Sub(now), key.lifetime)/5*4, time.Minute)
	s.tokens[key] = token{text: text, refresh: now.Add(min(age, maxTokenAge)), renewal: in.Renewal}
	return text, nil
}
