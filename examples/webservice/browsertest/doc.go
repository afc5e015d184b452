// Package browsertest drives the web service example in headless Chromium, as two
// replicas on Redis behind a round-robin proxy. It is a module of its own, so that
// the library does not depend on chromedp.
//
//	go test -tags interop . -screenshots DIR
package browsertest
