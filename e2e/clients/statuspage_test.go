package clients

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

// A tab is a page in Chromium.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T, address string) *tab {
	t.Helper()
	profile, err := lab.TempDir("chromium")
	check(t, err)
	options := []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(require(t, "chromium", "chromium")), chromedp.UserDataDir(profile),
		chromedp.WSURLReadTimeout(programTimeout), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
	}
	for _, flag := range []string{
		"headless", "disable-gpu", "disable-quic", "no-first-run",
		"disable-background-networking", "disable-component-update", "disable-sync",
	} {
		options = append(options, chromedp.Flag(flag, true))
	}
	ctx, cancel := context.WithTimeout(t.Context(), programTimeout)
	t.Cleanup(cancel)
	ctx, closeBrowser := chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(closeBrowser)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	check(t, chromedp.Do(ctx, chromedp.Navigate(address)))
	return &tab{t, ctx}
}

// await waits until a JavaScript expression is true.
func (p *tab) await(format string, args ...any) {
	p.t.Helper()
	expression := fmt.Sprintf(format, args...)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		holds, err := chromedp.Run(p.ctx, chromedp.Evaluate[bool]("Boolean("+expression+")"))
		check(p.t, err)
		if holds {
			return
		}
		if time.Now().After(deadline) {
			text, err := chromedp.Run(p.ctx, chromedp.Evaluate[string]("document.body.innerText"))
			check(p.t, err)
			p.t.Fatalf("%s never held; the page says:\n%s", expression, text)
		}
	}
}

func (p *tab) awaitText(selector, text string) {
	p.t.Helper()
	p.await("document.querySelector(%q)?.innerText.includes(%q)", selector, text)
}

func TestStatusPage(t *testing.T) {
	g := startWatched(t)
	page := openTab(t, g.ops.URL("/"))
	page.awaitText("#topics", "No messages yet")
	page.awaitText("#state", "Ready")
	page.await("window.neverReloaded = true")

	for range 3 {
		g.post(t, http.StatusOK, "orders/messages", nil, "x")
	}
	const hostile = "<img src=x onerror=document.title=1><b>"
	g.post(t, http.StatusBadRequest, "orders/messages?delay="+url.QueryEscape(hostile), nil, "x")
	g.post(t, http.StatusOK, "orders/pause", nil, "")
	page.awaitText(".topic", "Paused for")
	page.awaitText(".topic .total-stored", "3")
	page.awaitText(".topic .error", hostile)
	page.await("!document.querySelector('img, b')")
	g.post(t, http.StatusAccepted, "orders/messages?ack=spooled", nil, "x")
	page.awaitText("#state", "Degraded")
	page.awaitText("#alert:not([hidden])", "The spool is not draining for: orders")
	page.awaitText(".topic .spooled", "1 spooled")
	page.awaitText("#servers .spool", "1 waiting")
	g.post(t, http.StatusOK, "orders/resume", nil, "")
	page.awaitText("#state", "Ready")
	page.awaitText(".topic .route", "Route from")
	page.awaitText("#servers", "answering")
	page.await("document.querySelector('.partition').title.startsWith('Partition 0')")
	page.await("document.querySelector('.chart.stored path').getAttribute('d')")

	// The policy holds even if the script one day tries to parse a caller's text.
	page.await("(() => { try { document.createElement('p').innerHTML = '<b>' } catch { return true } })()")
	page.await("performance.getEntriesByType('resource').every((entry) => entry.name.startsWith(location.origin))")

	page.await("(box => (box.value = 'nothing', box.dispatchEvent(new Event('input'))))(document.querySelector('#filter'))")
	page.awaitText("#topics", "No topic in use has that")

	check(t, g.process.Freeze())
	page.awaitText("#alert:not([hidden])", "The gateway does not answer")
	check(t, g.process.Thaw())
	page.await("document.querySelector('#alert').hidden && window.neverReloaded")
}

func TestStatusPageScriptPassesTheTypeCheck(t *testing.T) {
	modules, err := lab.NodeTools(t.Context(), inRepository("e2e/clients/package.json"))
	check(t, err)
	succeed(t, command(t, filepath.Join(modules, ".bin", "tsc"), "--noEmit", "--allowJs", "--checkJs", "--strict",
		"--noUnusedLocals", "--noUncheckedIndexedAccess", "--skipLibCheck", "--module", "es2022", "--target", "es2022",
		"--lib", "es2022,dom,dom.iterable", inRepository("internal/ops/page/status.js")))
}
