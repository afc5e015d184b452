//go:build interop

package browsertest

import (
	"testing"

	"github.com/chromedp/chromedp"
)

const (
	markup = `<img src=x onerror="window.pranked=true"><b>Gotcha</b>`
	latest = "#calls article"
)

func TestPage(t *testing.T) {
	site, browser := startService(t), openBrowser(t)
	for _, part := range []struct {
		name  string
		check func(page)
	}{{"approval and form", checkBooking}, {"markup stays text", checkMarkup}, {"bad link", checkBadLink}, {"login", checkLogin}} {
		t.Run(part.name, func(t *testing.T) {
			p := page{t, browser.ctx}
			run(p, "opening the page", chromedp.Navigate(site))
			p.see("header", "Demo sign-in")
			p.see("#server-account", "authentication required")
			p.see("#server-bistro", "connected")
			p.see("#server-prankster", "connected")
			part.check(p)
		})
	}
}

func checkBooking(p page) {
	p.shoot("start")
	p.click("#mcp__bistro__book summary")
	p.fill("#mcp__bistro__book input", "4")
	p.click("#mcp__bistro__book button")
	p.click(".approval .decline")
	p.see(latest, "denied")

	p.click("#mcp__bistro__book button")
	p.see(".approval", "bistro / book")
	p.see(".approval dd", "4")
	p.fill(`.approval [name="extent"]`, "with the same")
	p.shoot("approval")
	p.click(".approval .session")

	p.fill(`.form [name="field:name"]`, "Z")
	p.click(".form .primary")
	p.see(".form .problem", "name")
	p.shoot("form")
	// What was typed outlasts the refusal, and another call.
	p.click("#mcp__bistro__menu summary")
	p.click("#mcp__bistro__menu button")
	p.see(latest, "Leek soup")
	p.fill(`.form [name="field:name"]`, "oe")
	p.click(`.form [name="field:terrace"]`)
	p.click(".form .primary")
	p.see("#calls", "Booked for Zoe: 4 at 19:30, on the terrace.")

	p.click("#mcp__bistro__book button")
	p.click(".form .decline") // The approval was remembered.
	p.see(latest, "Nothing was booked.")

	p.see("#approvals", "Allowed in this conversation with the same guests")
	p.shoot("remembered")
	p.click("#approvals .revoke")
	p.see("#approvals:empty", "")
	p.click("#mcp__bistro__book button")
	p.click(".approval .decline")
}

func checkMarkup(p page) {
	inert := func() {
		p.t.Helper()
		p.holds(`!window.pranked && !document.querySelector("main :is(img, b, i, script)")`)
	}
	p.see("#mcp__prankster__prank strong", "<i>Prank</i>")
	p.see("#mcp__prankster__prank summary small", markup)
	p.click("#mcp__prankster__prank summary")
	p.click("#mcp__prankster__prank button")
	p.see(".approval dt", markup)
	p.see(".approval dd", "<b>Gotcha</b>")
	inert()
	p.click(".approval .primary")
	for _, part := range []string{"> p", "label span", "label > small", "select"} {
		p.see(".form "+part, markup)
	}
	inert()
	p.shoot("markup")
	p.click(".form .primary")
	p.see(latest, "</pre><script>window.pranked=true</script>"+markup)
	inert()
	// The policy is a second line of defence.
	p.holds(`try { document.body.innerHTML = "<b>"; false } catch (e) { e instanceof TypeError }`)
}

// A link that Go parses and a browser does not must not keep other questions from the page.
func checkBadLink(p page) {
	p.holds(`{
		const real = fetch, link = {ID: "1", Kind: "url", Server: "prankster", URL: "http://127.0.0.1:99999/"};
		window.fetch = async (path, options) => {
			const response = await real(path, options);
			if (!path.startsWith("/api/state")) return response;
			const state = await response.json();
			return Response.json({...state, Questions: [link, ...(state.Questions ?? [])]});
		};
	}; true`)
	p.click("#mcp__prankster__prank summary")
	for range 2 { // The first may arrive by a request that was already open.
		p.click("#mcp__prankster__prank button")
		p.click(".approval .decline")
		p.see(latest, "denied")
		p.see("#questions > .url:only-child", "127.0.0.1:99999")
	}
	p.holds(`!document.querySelector(".url a")`)
}

func checkLogin(p page) {
	p.click("#server-account .login")
	p.see("h1", "Toy authorization server")
	p.fill("#user", "<b>Ada</b>")
	p.shoot("consent")
	p.click("button")
	p.see("#server-account", "connected")
	p.see("#server-account", "Who am I?")
	p.click("#mcp__account__whoami summary")
	p.click("#mcp__account__whoami button")
	p.see(latest, "You are <b>Ada</b>.")
	p.holds(`document.cookie === ""`)

	run(p, "a phone's width", chromedp.EmulateViewport(380, 760))
	p.holds(`document.documentElement.scrollWidth <= 380`)
	p.shoot("phone")
	p.click("#server-account .logout")
	p.see("#server-account", "authentication required")
}
