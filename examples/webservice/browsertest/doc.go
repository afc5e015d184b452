// Package browsertest drives the web service example in headless Chromium. It is
// a module of its own, so that the library does not depend on chromedp.
//
//	go test -tags interop . -screenshots DIR
package browsertest
