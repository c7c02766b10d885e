package api

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"unicode"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/endpoints/request"

	"coracle/controlplane/api/endpoint"
)

const maxNesting = 100

// checkBody reads the body ahead of the handlers. The cost of a patch grows with its size
// times its depth, and the decoders allow a depth of 10,000.
func checkBody(req *http.Request) error {
	tooLarge := apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("limit is %d", endpoint.MaxBodyBytes))
	if req.ContentLength > endpoint.MaxBodyBytes {
		return tooLarge
	}
	body, err := io.ReadAll(io.LimitReader(req.Body, endpoint.MaxBodyBytes+1))
	mediaType := strings.ToLower(req.Header.Get("Content-Type"))
	switch {
	case err != nil:
		return apierrors.NewBadRequest("read the body: " + err.Error())
	case len(body) > endpoint.MaxBodyBytes:
		return tooLarge
	case (mediaType == "" || strings.Contains(mediaType, "json")) && nestsTooDeep(body):
		return apierrors.NewBadRequest(fmt.Sprintf("the body nests more than %d levels deep, which no object needs", maxNesting))
	}
	// These two hold the user's own text, and no quantity.
	if info, _ := request.RequestInfoFrom(req.Context()); info.Resource != "configmaps" && info.Resource != "secrets" {
		if number := findCostlyNumber(body); number != nil {
			return apierrors.NewBadRequest(fmt.Sprintf("the number %.40s is far beyond any quantity; use a smaller exponent", number))
		}
	}
	req.Body = io.NopCloser(bytes.NewReader(body))
	return nil
}

func nestsTooDeep(json []byte) bool {
	depth, quoted := 0, false
	for i := 0; i < len(json) && depth <= maxNesting; i++ {
		switch c := json[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\':
			i++
		case quoted:
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		}
	}
	return depth > maxNesting
}

// costlyNumber matches the quantities that the decoders would write out digit by digit:
// 1e-2000000000 takes a gigabyte.
var costlyNumber = regexp.MustCompile(`^[+-]?([0-9.]+[eE]-[0-9]{5,}|[0-9.]{19,}[eE][+]?[0-9]{5,})$`)

// findCostlyNumber returns the first word of a body that is one, or nil.
func findCostlyNumber(body []byte) []byte {
	separates := func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("+-.", r)
	}
	for word := range bytes.FieldsFuncSeq(body, separates) {
		if len(word) >= len("1e-10000") && word[0] <= '9' && costlyNumber.Match(word) {
			return word
		}
	}
	return nil
}
