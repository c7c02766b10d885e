// Package listeners words the ports that a pod listens on. A node adds that to
// a refused connection's error, where `coracle why` reads it.
package listeners

import (
	"fmt"
	"net/netip"
	"strings"
)

const preface = "the pod listens on ("

// Describe returns a clause for an error message.
func Describe(open []netip.AddrPort) string {
	return preface + strings.TrimSuffix(strings.TrimPrefix(fmt.Sprint(open), "["), "]") + ")"
}

// Parse finds Describe's clause in a text.
func Parse(text string) (open []netip.AddrPort, found bool) {
	_, list, found := strings.Cut(text, preface)
	list, _, _ = strings.Cut(list, ")")
	for word := range strings.FieldsSeq(list) {
		address, err := netip.ParseAddrPort(word)
		if err != nil {
			return nil, false
		}
		open = append(open, address)
	}
	return open, found
}
