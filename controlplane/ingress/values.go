package ingress

import (
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/net/http/httpguts"
)

// These parse the values of annotations, as ingress-nginx writes them.

func wrong(value, example string) error {
	return fmt.Errorf("%.100q is not valid here; write it like %s", value, example)
}

// literal refuses nginx's variables, and what could end a header.
func literal(value string) bool {
	return !strings.ContainsFunc(value, func(r rune) bool { return r == '$' || unicode.IsControl(r) })
}

func parseSwitch(value string) (bool, error) {
	on, err := strconv.ParseBool(value)
	if err != nil {
		return false, wrong(value, `"true" or "false"`)
	}
	return on, nil
}

func parseChoice(value string, choices ...string) (string, error) {
	if !slices.Contains(choices, value) {
		return "", wrong(value, strings.Join(choices, " or "))
	}
	return value, nil
}

func parsePath(value string) (string, error) {
	if !strings.HasPrefix(value, "/") || !literal(value) {
		return "", wrong(value, "/app, with no variables")
	}
	return value, nil
}

func parseHost(value string) (string, error) {
	if !httpguts.ValidHostHeader(value) || !literal(value) {
		return "", wrong(value, "example.com, with no variables")
	}
	return value, nil
}

func parseURL(value string) (string, error) {
	if parsed, err := url.Parse(value); err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || !literal(value) {
		return "", wrong(value, "https://example.com/, with no variables")
	}
	return value, nil
}

// parseRewrite turns $1 into ${1}, since Go would read "$1st" as one name.
func parseRewrite(value string) (string, error) {
	group := regexp.MustCompile(`\$(\d)|\$\{(\d)\}`)
	if !strings.HasPrefix(value, "/") && !strings.HasPrefix(value, "$") || !literal(group.ReplaceAllString(value, "")) {
		return "", wrong(value, "/app/$1, with no variables but $1 to $9")
	}
	return group.ReplaceAllString(value, "$${${1}${2}}"), nil
}

func parseRanges(value string) (ranges []string, err error) {
	for text := range strings.SplitSeq(value, ",") {
		text = strings.TrimSpace(text)
		prefix, err := netip.ParsePrefix(text)
		if address, bad := netip.ParseAddr(text); bad == nil {
			prefix, err = address.Prefix(address.BitLen())
		}
		if err != nil {
			return nil, wrong(text, "10.0.0.0/24,192.168.1.7")
		}
		ranges = append(ranges, prefix.Masked().String())
	}
	return ranges, nil
}

func parseSize(value string) (int64, error) {
	digits, shift := strings.ToLower(value), 0
	for i, unit := range []string{"k", "m", "g"} {
		if number, found := strings.CutSuffix(strings.ToLower(value), unit); found {
			digits, shift = number, 10*(i+1)
		}
	}
	size, err := strconv.ParseUint(digits, 10, 62-shift)
	if err != nil {
		return 0, wrong(value, `8m, or "0" for no limit`)
	}
	return int64(size << shift), nil
}

func parseSeconds(value string) (int64, error) {
	seconds, err := strconv.ParseUint(strings.TrimSuffix(value, "s"), 10, 31)
	if err != nil {
		return 0, wrong(value, `"60", in seconds`)
	}
	return int64(seconds), nil
}
