package e2e

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/rogpeppe/go-internal/testscript"

	"coracle/test/browser"
)

var screenshots = flag.String("screenshots", "", "write what `browser shoot` sees to this `folder`")

// failKey leads to what fails a script that has already ended.
type failKey struct{}

var tabs sync.Map // a context for each script that has opened a page

func init() { commands["browser"] = useBrowser }

var keys = strings.NewReplacer("Tab", kb.Tab, "Enter", kb.Enter, "Escape", kb.Escape, "Up", kb.ArrowUp)

// useBrowser drives Chromium. A script fails if its page logs an error.
//
//	browser open ADDRESS | click SELECTOR | press KEY... | shoot NAME
//	[!] browser shows SELECTOR [REGEXP]   waits until an element matches, or none does
//	browser counts SELECTOR NUMBER        waits for that many
func useBrowser(ts *testscript.TestScript, neg bool, args []string) {
	if len(args) < 2 {
		ts.Fatalf("usage: browser VERB ARGUMENT...")
	}
	ctx, cancel := context.WithTimeout(tabOf(ts), 2*time.Minute)
	defer cancel()
	switch args[0] {
	case "open":
		ts.Check(chromedp.Do(ctx, chromedp.Navigate(args[1])))
	case "click":
		ts.Check(chromedp.Do(ctx, chromedp.Click(chromedp.CSS(args[1]))))
	case "press":
		ts.Check(chromedp.Do(ctx, chromedp.KeyEvent(keys.Replace(strings.Join(args[1:], "")))))
	case "shoot":
		if *screenshots != "" {
			picture, err := chromedp.Run(ctx, chromedp.CaptureScreenshot())
			ts.Check(err)
			ts.Check(os.WriteFile(filepath.Join(*screenshots, args[1]+".png"), picture, 0o644))
		}
	case "shows":
		pattern := regexp.MustCompile(strings.Join(args[2:], ""))
		awaitTexts(ctx, ts, args[1], func(texts []string) bool {
			return neg != (len(texts) > 0 && pattern.MatchString(strings.Join(texts, "\n")))
		})
	case "counts":
		awaitTexts(ctx, ts, args[1], func(texts []string) bool { return fmt.Sprint(len(texts)) == args[2] })
	default:
		ts.Fatalf("the browser cannot %q", args[0])
	}
}

func tabOf(ts *testscript.TestScript) context.Context {
	if tab, open := tabs.Load(ts); open {
		return tab.(context.Context)
	}
	tab, stop, err := browser.Start(context.Background())
	ts.Check(err)
	tabs.Store(ts, tab)
	complaints := make(chan string, 1)
	console := chromedp.Console(tab)
	go func() {
		var all string
		for message, err := range console {
			if err != nil {
				break
			}
			if message.Type == chromedp.ConsoleException || strings.Contains(message.Text, "Content Security Policy") {
				all += message.Text + "\n"
			}
		}
		complaints <- all
	}()
	ts.Defer(func() {
		stop()
		if all := <-complaints; all != "" {
			ts.Value(failKey{}).(func(...any))("the page failed: ", all)
		}
	})
	return tab
}

func awaitTexts(ctx context.Context, ts *testscript.TestScript, selector string, good func([]string) bool) {
	query := fmt.Sprintf("[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.innerText)", selector)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		texts, err := chromedp.Run(ctx, chromedp.Evaluate[[]string](query))
		if ts.Check(err); good(texts) {
			return
		}
		if time.Now().After(deadline) {
			page, _ := chromedp.Run(ctx, chromedp.Evaluate[string]("document.body.innerText"))
			ts.Fatalf("after a minute, %s is %q; the page says:\n%s", selector, texts, page)
		}
	}
}
