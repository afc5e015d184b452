//go:build interop

package browsertest

import (
	"fmt"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/network"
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
	}{
		{"approval and form", checkBooking},
		{"bad arguments", checkBadArguments},
		{"reload", func(p page) { checkReload(p, site) }},
		{"ten open calls", func(p page) { checkTenCalls(p, site) }},
		{"double click", checkDoubleClick},
		{"lasting approvals", checkLastingApprovals},
		{"markup stays text", checkMarkup},
		{"bad link", checkBadLink},
		{"outage", checkOutage},
		{"login", checkLogin},
		{"phone", checkPhone},
	} {
		t.Run(part.name, func(t *testing.T) {
			p := page{t, browser.ctx}
			if _, err := chromedp.Call(p.ctx, network.ClearBrowserCookies, cdp.Empty{}); err != nil { // Each part has a new user.
				t.Fatal(err)
			}
			p.open(site)
			p.see("header", "Demo sign-in")
			p.see("#server-account", "sign-in needed")
			p.see("#server-notebook", "Save a note")
			p.see("#server-prankster", "Prank")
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
	p.see(latest, "You denied the call")

	p.runTool("bistro__book", "")
	p.see(".approval", "bistro / book")
	p.see(".approval dd", "4")
	p.click(".approval .primary")
	p.fill(`.form [name="field:name"]`, "Z")
	p.click(".form .primary")
	p.until(`document.querySelector(".form input").validity.tooShort`)

	// What was typed outlasts the refusal, and a second form of the same tool.
	p.runTool("bistro__book", "2")
	p.click(".approval .primary")
	p.see("#call-3 .form", "A few details")
	p.see("#call-3 dd", "2")
	p.see("#call-2 dd", "4")
	p.aim("#call-3 .form .decline")
	p.shoot("two-forms")
	p.click("#call-3 .form .decline")
	p.see("#call-3", "Nothing was booked.")
	p.fill(`.form [name="field:name"]`, "oe")
	p.click(`.form [name="field:terrace"]`)
	p.click(".form .primary")
	p.see("#call-2", "Booked for Zoe: 4 at 19:30, on the terrace.")
}

func checkBadArguments(p page) {
	p.runTool("bistro__book", "40")
	p.see(latest, "Please check what you entered: guests: must be at most 12")
	p.see(latest, "failed")
	p.shoot("bad-arguments")
}

func checkReload(p page, site string) {
	p.runTool("bistro__menu", "")
	p.runTool("bistro__book", "3")
	p.see("#call-2", "Allow this tool to run?")
	p.reload()
	p.see("#call-1", "Leek soup")
	p.click("#call-2 .approval .primary")
	p.see("#call-2", "A few details")
	p.reload()
	p.aim("#call-2 .form .primary")
	p.shoot("reloaded")

	tab, closeTab := p.newTab(site)
	tab.see("#call-1", "Leek soup")
	tab.fill(`#call-2 [name="field:name"]`, "Ada")
	tab.click("#call-2 .form .primary")
	tab.see("#call-2", "Booked for Ada: 3")
	closeTab()
	p.see("#call-2", "Booked for Ada: 3")
}

// A browser gives all its tabs six connections to a site, so nothing may hold one.
func checkTenCalls(p page, site string) {
	for range 7 {
		p.runTool("bistro__phone", "")
	}
	for i := range 10 {
		p.runTool("notebook__save", fmt.Sprintf("/notes/%d.txt", 8+i))
	}
	p.until(`document.querySelectorAll(".approval").length === 10`)
	var tab page
	for range 6 {
		var closeTab func()
		tab, closeTab = p.newTab(site)
		defer closeTab()
	}
	tab.click("#call-17 .decline")
	tab.see("#call-17", "You denied the call")
	tab.reload()
	tab.until(`document.querySelectorAll(".approval").length === 9 && document.title.startsWith("(9)")`)
	tab.aim("#call-16 .primary")
	tab.shoot("ten-calls")
	tab.click("#call-8 .primary")
	tab.see("#call-8", "Saved /notes/8.txt.")
	tab.click("#call-7 .cancel")
	tab.see("#call-7", "You cancelled the call")
	tab.see("#call-6", "running")
	tab.shoot("cancelled")
}

// The second click is put on the next call's button, wherever the layout has moved that.
func checkDoubleClick(p page) {
	for i := range 4 {
		p.runTool("notebook__save", fmt.Sprintf("/notes/%d.txt", 1+i))
	}
	p.aim("#call-3 .primary")
	at := p.aim("#call-4 .primary")
	p.clickAt(at, 1)
	p.clickAt(at, 2)
	p.see("#call-4", "Saved /notes/4.txt.")
	p.clickAt(p.aim("#call-3 .primary"), 2)

	// A double tap may come as two single clicks. This one lands as the button slides up.
	p.aim("#call-2 .primary")
	p.holds(`{
		const next = document.querySelector("#call-2 .primary"), place = () => next.getBoundingClientRect().y + scrollY, was = place();
		new MutationObserver((_, observer) => {
			if (place() === was) return;
			observer.disconnect();
			next.click();
			window.tapped = true;
		}).observe(document.querySelector("#call-3"), {childList: true, subtree: true, attributes: true});
	}; true`)
	p.click("#call-3 .decline")
	p.until("window.tapped")
	p.click("#call-2 .decline")
	p.see("#call-3", "You denied the call")
	p.see("#call-2", "You denied the call")

	at = p.aim("#mcp__notebook__save button")
	p.clickAt(at, 1)
	p.see("#call-5", "needs you")
	p.clickAt(at, 2)
	p.reload()
	p.see("#call-1", "needs you")
	p.holds(`document.querySelector("#calls").children.length === 5`)
}

func checkLastingApprovals(p page) {
	p.runTool("notebook__bookmark", "")
	p.click(".approval summary")
	p.see(".approval .extent-arguments", "with the same url")
	p.click(".approval .extent-host")
	p.see("#approvals", "on example.com")
	p.runTool("notebook__save", "/notes/trips/rome.txt")
	p.click(".approval summary")
	p.aim(".approval .extent-folder")
	p.shoot("approval")
	p.click(".approval .extent-folder")
	p.see("#approvals", `in "/notes/trips"`)
	p.runTool("notebook__save", "/notes/trips/oslo.txt")
	p.see(latest, "Saved /notes/trips/oslo.txt.")

	p.aim("#approvals :last-child > .row .revoke")
	p.shoot("allowed")
	p.click("#approvals :last-child > .row .revoke")
	p.until(`document.querySelector("#approvals").children.length === 1`)
	p.runTool("notebook__save", "")
	p.see(latest, "Allow this tool to run?")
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
		const real = fetch, link = {ID: "1", Number: 99, Questions: [{ID: "1", Kind: "url", Server: "prankster", URL: "http://127.0.0.1:99999/"}]};
		window.fetch = async (path, options) => {
			const response = await real(path, options);
			if (path !== "/api/state") return response;
			const state = await response.json();
			return Response.json({...state, Calls: [link, ...state.Calls]});
		};
	}; true`)
	p.see(".url", "127.0.0.1:99999")
	p.runTool("prankster__prank", "")
	p.click(".approval .decline")
	p.see("#call-1", "denied")
	p.holds(`!document.querySelector(".url a")`)
}

// A proxy's error page may name what is behind it.
func checkOutage(p page) {
	p.runTool("bistro__book", "2")
	p.aim(".approval .primary")
	p.holds(`window.real = fetch; window.fetch = async () => new Response("no upstream at 127.0.0.1:1", {status: 502}); true`)
	p.see("#notice", "This page may be out of date. The service cannot be reached.")
	p.click(".approval .primary")
	p.see(".approval .problem", "The service cannot be reached.")
	p.shoot("outage")
	p.holds(`window.fetch = real; true`)
	p.until(`document.querySelector("#notice").hidden`)
	p.click(".approval .primary")
	p.see(latest, "A few details")
}

func checkLogin(p page) {
	p.runTool("bistro__menu", "")
	p.runTool("bistro__book", "2")
	p.click("#server-account .login")
	p.see("h1", "Toy authorization server")
	p.click(`[name="deny"]`)
	p.see("#sign-in", "The sign-in was cancelled.")
	p.aim("#call-2 .primary")
	p.shoot("sign-in-cancelled")
	p.holds(`location.assign("/callback/account?code=stale&state=stale"); true`)
	p.see("#sign-in", "The sign-in did not work")

	p.click("#server-account .login")
	p.see("h1", "Toy authorization server")
	p.fill("#user", "<b>Ada</b>")
	p.shoot("consent")
	p.click("button")
	p.see("#server-account", "Who am I?")
	p.see("#call-1", "Leek soup")
	p.see("#call-2", "Allow this tool to run?")
	p.runTool("account__whoami", "")
	p.see(latest, "You are <b>Ada</b>.")
	// The replicas answer in turn, and must not make the servers' cards flicker.
	p.see("#server-account", "Sign out")
	p.holds(`{
		const real = fetch;
		window.polls = window.redrawn = 0;
		window.fetch = (...args) => (polls++, real(...args));
		new MutationObserver(() => redrawn++).observe(document.querySelector("#servers"), {childList: true, subtree: true});
	}; true`)
	p.until("polls > 4")
	p.holds("redrawn === 0")
	p.holds(`document.cookie === ""`)
	p.click("#server-account .logout")
	p.see("#server-account", "sign-in needed")
}

func checkPhone(p page) {
	run(p, "a phone's size", phone)
	defer run(p, "a desktop's size", desktop)
	onScreen := func(selector string) {
		p.t.Helper()
		p.holds(fmt.Sprintf(`{ const r = document.querySelector(%q).getBoundingClientRect(); r.top >= 0 && r.bottom <= innerHeight }`, selector))
		p.holds(`document.documentElement.scrollWidth <= innerWidth`)
	}
	p.runTool("bistro__menu", "")
	p.see("#call-1", "Leek soup")
	onScreen("#call-1 .outcome")
	p.shoot("phone-result")

	p.runTool("bistro__book", "2")
	p.see("#call-2", "Allow once")
	onScreen("#call-2")
	p.reload()
	p.holds(`scrollTo(0, 0); true`)
	p.see("#waiting", "1 call needs you")
	p.shoot("phone-reloaded")
	p.click("#waiting")
	onScreen("#call-2")
	p.click("#call-2 .primary")
	p.see("#call-2", "A few details")
	onScreen("#call-2")
	p.aim("#call-2 .primary")
	p.shoot("phone-form")
	p.click("#call-2 .decline")
	p.see("#call-2", "Nothing was booked.")
	onScreen("#call-2 .outcome")
}
