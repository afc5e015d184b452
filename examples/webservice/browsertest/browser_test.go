//go:build interop

package browsertest

import (
	"bufio"
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

var screenshots = flag.String("screenshots", "", "directory to save screenshots in")

var desktop, phone = chromedp.EmulateViewport(1180, 900), chromedp.EmulateViewport(380, 720)

// startService runs two replicas on Redis behind a round-robin proxy, and returns the proxy's URL.
func startService(t *testing.T) string {
	dir := t.TempDir()
	binary, socket := filepath.Join(dir, "webservice"), filepath.Join(dir, "redis")
	build := exec.Command("go", "build", "-o", binary, ".")
	build.Dir = ".."
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	start(t, `(?i)ready to accept connections`, "redis-server", "--port", "0", "--unixsocket", socket, "--save", "", "--dir", dir)

	var replicas [2]string
	var requests atomic.Uint32
	proxy := httptest.NewUnstartedServer(&httputil.ReverseProxy{
		ErrorLog: log.New(io.Discard, "", 0), // A reload cancels requests.
		Rewrite:  func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", replicas[requests.Add(1)%2] },
	})
	site, demo := "http://"+proxy.Listener.Addr().String(), ""
	t.Setenv("WEBSERVICE_KEYS", strings.Repeat("0123", 16))
	for i := range replicas {
		said := start(t, `addr=(\S+) demo=(\S+)`, binary, "-addr", "127.0.0.1:0", "-url", site, "-redis", "unix://"+socket+"?read_timeout=1m", "-demo-url", demo)
		replicas[i], demo = said[1], said[2]
	}
	proxy.Start()
	t.Cleanup(proxy.Close)
	return site
}

// start runs a program until the test ends, and waits for a line of its output to match.
func start(t *testing.T, ready, program string, args ...string) (match []string) {
	cmd := exec.Command(program, args...)
	out, err := cmd.StdoutPipe()
	if cmd.Stderr = cmd.Stdout; err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	said, pattern := "", regexp.MustCompile(ready)
	for lines := bufio.NewScanner(out); lines.Scan(); said += lines.Text() + "\n" {
		if match = pattern.FindStringSubmatch(lines.Text()); match != nil {
			go func() { _, _ = io.Copy(io.Discard, out) }()
			return match
		}
	}
	t.Fatalf("%s said:\n%s", program, said)
	return nil
}

type page struct {
	t   *testing.T
	ctx context.Context
}

// openBrowser starts $CHROMIUM, else the chromium on PATH, with an empty profile.
func openBrowser(t *testing.T) page {
	path, err := exec.LookPath(cmp.Or(os.Getenv("CHROMIUM"), "chromium"))
	if err != nil {
		t.Fatalf("this test needs chromium on PATH, or its path in CHROMIUM: %v", err)
	}
	opts := []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(path), chromedp.Headless, chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	}
	for name := range strings.FieldsSeq("disable-gpu disable-quic no-first-run no-proxy-server disable-background-networking disable-component-update disable-sync disable-dev-shm-usage") {
		opts = append(opts, chromedp.Flag(name, true))
	}
	ctx, stop := chromedp.NewExecAllocator(context.Background(), opts...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	if err := chromedp.Do(ctx, desktop); err != nil {
		t.Fatal(err)
	}
	return page{t, ctx}
}

func run[T any](p page, what string, action chromedp.Action[T]) T {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, 2*time.Minute)
	defer cancel()
	value, err := chromedp.Run(ctx, action)
	if err != nil {
		p.t.Fatalf("%s: %v", what, err)
	}
	return value
}

// until waits for a JavaScript expression to be true.
func (p page) until(expression string) {
	p.t.Helper()
	if !p.waitFor(expression) {
		p.t.Fatalf("still not true: %s", expression)
	}
}

func (p page) waitFor(expression string) bool {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(25 * time.Millisecond) {
		// It fails while the browser is between pages.
		if holds, _ := chromedp.Run(p.ctx, chromedp.Evaluate[bool]("!!("+expression+")")); holds {
			return true
		}
	}
	p.shoot("failure")
	return false
}

type point struct{ X, Y float64 }

// aim waits until an element can be clicked, brings it into view, and returns its middle.
func (p page) aim(selector string) point {
	p.t.Helper()
	p.until(fmt.Sprintf(`(target = document.querySelector(%q))?.checkVisibility() && !target.ariaDisabled`, selector))
	return run(p, "aiming at "+selector, chromedp.Evaluate[point](`(() => {
		const middle = () => { const r = target.getBoundingClientRect(); return {X: r.x + r.width / 2, Y: r.y + r.height / 2} };
		if (!target.contains(document.elementFromPoint(middle().X, middle().Y))) target.scrollIntoView({block: "center"});
		window.hit = false;
		target.addEventListener("click", () => (window.hit = true));
		return middle();
	})()`))
}

func (p page) clickAt(at point, count int) {
	p.t.Helper()
	run(p, "clicking", chromedp.MouseClickXY(at.X, at.Y, chromedp.ClickCount(count)))
}

// click tries again, as a person would, if its target moved at the last moment.
func (p page) click(selector string) {
	p.t.Helper()
	for range 5 {
		p.clickAt(p.aim(selector), 1)
		// It fails, or is undefined, if the click led to another page.
		if missed, _ := chromedp.Run(p.ctx, chromedp.Evaluate[bool](`window.hit === false`)); !missed {
			return
		}
	}
	p.t.Fatalf("%s cannot be clicked", selector)
}

// runTool opens a tool's form if need be, and submits it with the value, if any, in its first field.
func (p page) runTool(name, value string) {
	p.t.Helper()
	tool := "#mcp__" + name
	p.until(fmt.Sprintf(`document.querySelector(%q).open = true`, tool))
	if value != "" {
		p.until(fmt.Sprintf(`document.querySelector("%s input").value = %q`, tool, value))
	}
	calls := run(p, "counting calls", chromedp.Evaluate[int](`document.querySelector("#calls").children.length`))
	p.click(tool + " button")
	p.until(fmt.Sprintf(`document.querySelector("#calls").children.length > %d`, calls))
}

func (p page) open(site string) {
	p.t.Helper()
	run(p, "opening the page", chromedp.Navigate(site))
	p.see("#server-bistro", "Book a table")
}

func (p page) reload() {
	p.t.Helper()
	run(p, "reloading", chromedp.Reload())
}

// newTab opens the site in another tab of the same browser, and leaves that in front.
func (p page) newTab(site string) (tab page, closeTab func()) {
	p.t.Helper()
	ctx, closeTab := chromedp.NewContext(p.ctx)
	if err := chromedp.Do(ctx, desktop); err != nil {
		p.t.Fatal(err)
	}
	tab = page{p.t, ctx}
	tab.open(site)
	return tab, closeTab
}

func (p page) fill(selector, text string) {
	p.t.Helper()
	run(p, "typing in "+selector, chromedp.SendKeys(chromedp.CSS(selector), text))
}

// see waits until the first element that matches shows the text.
func (p page) see(selector, text string) {
	p.t.Helper()
	shown := fmt.Sprintf(`(document.querySelector(%q)?.innerText ?? "")`, selector)
	if !p.waitFor(fmt.Sprintf("%s.includes(%q)", shown, text)) {
		p.t.Fatalf("%s shows %q, want %q", selector, run(p, "reading", chromedp.Evaluate[string](shown)), text)
	}
}

func (p page) holds(expression string) {
	p.t.Helper()
	if !run(p, expression, chromedp.Evaluate[bool](expression)) {
		p.t.Errorf("not true: %s", expression)
	}
}

func (p page) shoot(name string) {
	p.t.Helper()
	if *screenshots != "" {
		if err := os.WriteFile(filepath.Join(*screenshots, name+".png"), run(p, "a screenshot", chromedp.CaptureScreenshot()), 0o600); err != nil {
			p.t.Fatal(err)
		}
	}
}
