// Package page holds the dashboard's markup, style and script, and writes them as one
// file that loads nothing else. The script only ever sets text, never markup.
package page

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"

	"coracle/cli/dashboard/recorder"
)

//go:embed *.html *.css *.js
var files embed.FS

// scripts share one scope, in this order.
var scripts = []string{"dom.js", "state.js", "board.js", "workloads.js", "charts.js", "timeline.js", "logs.js", "details.js", "main.js"}

// Content is all that varies. With a Recording the page shows that, and calls no server.
type Content struct {
	Title     string           `json:"title"`
	Recording *recorder.Update `json:"recording"`
	// Results and Problems go above a recording. The first row holds the headings.
	Results  [][]string `json:"results"`
	Problems []string   `json:"problems"`
}

// Write writes the page.
func Write(w io.Writer, content Content) error {
	script, style := join(scripts...), join("theme.css", "layout.css", "board.css", "timeline.css", "details.css")
	return template.Must(template.ParseFS(files, "page.html")).Execute(w, map[string]any{
		"Content": content, "Script": template.JS(script), "Style": template.CSS(style),
		"Policy": fmt.Sprintf("default-src 'none'; base-uri 'none'; form-action 'none'; connect-src 'self'; img-src data:; script-src '%s'; style-src '%s'", digest(script), digest(style)),
	})
}

func join(names ...string) (text string) {
	for _, name := range names {
		content, _ := files.ReadFile(name) // embedded
		text += string(content)
	}
	return text
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "sha256-" + base64.StdEncoding.EncodeToString(sum[:])
}
