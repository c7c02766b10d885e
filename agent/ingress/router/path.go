package router

import (
	"net/url"
	"os"
	"path"
	"strconv"
	"strings"
)

// normal is a path as a backend would understand it, so that no spelling of it can reach past the rule that guards it.
func normal(given string) string {
	if !strings.Contains(given, "//") && !hasDots(given) {
		return given
	}
	clean := path.Clean(given)
	if clean != "/" && (strings.HasSuffix(given, "/") || strings.HasSuffix(given, "/.") || strings.HasSuffix(given, "/..")) {
		clean += "/"
	}
	return clean
}

func hasDots(path string) bool {
	return strings.Contains(path, "/./") || strings.Contains(path, "/../") || strings.HasSuffix(path, "/.") || strings.HasSuffix(path, "/..")
}

// target returns what the backend is asked for. That is what the client wrote, unless it had dot segments or is rewritten.
func (r *route) target(asked *url.URL, path string) (target url.URL, contained bool) {
	target = url.URL{Path: asked.Path, RawPath: asked.RawPath, RawQuery: asked.RawQuery, ForceQuery: asked.ForceQuery}
	if hasDots(asked.Path) {
		target.Path, target.RawPath = path, ""
	}
	if r.Rewrite == "" {
		return target, true
	}
	var groups []string
	if r.pattern != nil {
		groups = r.pattern.FindStringSubmatch(path)
	}
	newPath, query, _ := strings.Cut(r.Rewrite, "?")
	target.Path, target.RawPath = "/"+strings.TrimPrefix(expand(newPath, groups, func(text string) string { return text }), "/"), ""
	if query != "" {
		target.RawQuery = strings.TrimSuffix(expand(query, groups, url.QueryEscape)+"&"+asked.RawQuery, "&")
	}
	return target, !hasDots(target.Path)
}

// expand replaces ${1} with the first group, and a group that the pattern lacks with nothing.
func expand(template string, groups []string, escape func(string) string) string {
	return os.Expand(template, func(number string) string {
		if i, err := strconv.Atoi(number); err == nil && i >= 0 && i < len(groups) {
			return escape(groups[i])
		}
		return ""
	})
}
