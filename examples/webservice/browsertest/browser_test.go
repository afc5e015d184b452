//go:build interop

package browsertest

import (
	"bufio"
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

var screenshots = flag.String("screenshots", "", "directory to save screenshots in")

// startService runs the example as a user would, but on a free port, and returns its URL.
func startService(t *testing.T) string {
	binary := filepath.Join(t.TempDir(), "webservice")
	build := exec.Command("go", "build", "-o", binary, ".")
	build.Dir = ".."
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	cmd := exec.Command(binary, "-addr", "127.0.0.1:0")
	stderr, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	line, _ := bufio.NewReader(stderr).ReadString('\n')
	match := regexp.MustCompile(`msg=listening url=(\S+)`).FindStringSubmatch(line)
	if match == nil {
		t.Fatalf("the service said %q", line)
	}
	return match[1]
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
	if err := chromedp.Do(ctx, chromedp.EmulateViewport(1180, 760)); err != nil {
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

func (p page) click(selector string) {
	p.t.Helper()
	run(p, "clicking "+selector, chromedp.Click(chromedp.CSS(selector)))
}

func (p page) fill(selector, text string) {
	p.t.Helper()
	run(p, "typing in "+selector, chromedp.SendKeys(chromedp.CSS(selector), text))
}

// see waits until the first element that matches shows the text.
func (p page) see(selector, text string) {
	p.t.Helper()
	var shown string
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(25 * time.Millisecond) {
		// It fails while the browser is between pages.
		shown, _ = chromedp.Run(p.ctx, chromedp.Evaluate[string](fmt.Sprintf(`document.querySelector(%q)?.innerText ?? ""`, selector)))
		if strings.Contains(shown, text) {
			return
		}
	}
	p.shoot("failure")
	p.t.Fatalf("%s shows %q, want %q", selector, shown, text)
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
		if err := os.WriteFile(filepath.Join(*screenshots, name+".png"), run(p, "a screenshot", chromedp.FullScreenshot(100)), 0o600); err != nil {
			p.t.Fatal(err)
		}
	}
}
