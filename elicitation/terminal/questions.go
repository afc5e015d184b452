package terminal

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
)

func (d *dialog) run() elicitation.Response {
	d.p.dropStaleLine()
	if d.p.pending != nil {
		// The person may be halfway through answering the last question.
		d.ask("There is a new question. Press Enter to see it: ")
	}
	switch d.req.Kind {
	case elicitation.KindApproval:
		return d.confirm("Allow this call?", d.showApproval)
	case elicitation.KindConfirm:
		return d.confirm("Agree?", d.showQuestion)
	case elicitation.KindURL:
		return d.confirm("Will you open this link?", d.showLink)
	case elicitation.KindForm:
		return d.form()
	}
	d.showQuestion()
	d.say("This kind of question cannot be answered in a terminal.")
	return elicitation.Response{}
}

func (d *dialog) confirm(question string, show func()) elicitation.Response {
	for {
		show()
		words := []string{"yes"}
		if slices.Contains(d.req.Remember, elicitation.RememberScript) {
			words = append(words, "rest of script")
			d.say("Rest of script means yes for this tool until the script that calls it ends.")
		}
		if slices.Contains(d.req.Remember, elicitation.RememberSession) {
			words = append(words, "session")
			d.say("Session means yes until this conversation ends.")
		}
		if slices.Contains(d.req.Remember, elicitation.RememberAlways) {
			words = append(words, "always")
		}
		extents := d.showExtents()
		if words = append(append(words, extents...), "no", "cancel"); d.cut {
			words = append(words, "view all")
		}
		switch word := d.choose(question, "no", words...); word {
		case "yes":
			return elicitation.Response{Action: elicitation.Accept}
		case "rest of script":
			return elicitation.Response{Action: elicitation.Accept, Remember: elicitation.RememberScript}
		case "session", "always":
			return elicitation.Response{Action: elicitation.Accept, Remember: elicitation.Remember(word)}
		case "cancel":
			return elicitation.Response{Action: elicitation.Cancel}
		case "view all":
			d.cut, d.full = false, true
		default:
			if slices.Contains(extents, word) {
				return d.acceptExtent(word)
			}
			return elicitation.Response{Action: elicitation.Decline}
		}
	}
}

func (d *dialog) showApproval() {
	d.say("\n=== Approval needed: the assistant wants to call a tool ===")
	d.item("Server", d.req.Server)
	if d.req.Approval == nil {
		d.quote(d.req.Message)
		return
	}
	d.showAction(d.req.Approval)
	d.item("Asked by", d.req.Approval.Rule)
	d.item("Because", d.req.Approval.Reason)
}

func (d *dialog) showAction(a *elicitation.Approval) {
	d.item("Tool", cmp.Or(a.Tool, a.Name))
	d.item("Title", a.Title)
	d.item("Connector", cmp.Or(a.ConnectorName, a.ConnectorID))
	d.item("Plugin", a.PluginID)
	if a.Description != "" {
		d.say("The server describes it as:")
		d.quote(a.Description)
	}
	if len(a.Arguments) > 0 {
		d.say("Arguments:")
	}
	for _, arg := range a.Arguments {
		d.quote(strings.Join(argumentLines(arg.Name, arg.Value, 0), "\n"))
	}
	if len(a.Files) > 0 {
		d.say("Files to upload:")
	}
	for _, file := range a.Files {
		d.item(file.Argument, file.Path)
	}
}

func (d *dialog) showQuestion() {
	if d.req.Method == "" {
		d.say("\n--- A question ---")
	} else {
		d.say("\n--- A server asks, in its own words ---")
	}
	if d.req.Server != "" {
		d.say("From %s:", shortName(d.req.Server))
	}
	d.quote(d.req.Message)
	if d.req.Approval != nil {
		d.say("It says that it wants to do this:")
		d.showAction(d.req.Approval)
	}
	if d.req.Problem != "" {
		d.say("The last answer was refused:")
		d.quote(d.req.Problem)
	}
}

// showLink keeps the link on one line so that it can be copied. With its
// spaces encoded, it cannot pose as a line of ours when the terminal wraps it.
func (d *dialog) showLink() {
	d.showQuestion()
	d.say("Link:")
	d.write(bar + encodeLink(d.req.URL) + "\n")
	u, err := url.Parse(d.req.URL)
	if err != nil {
		return
	}
	d.say("It leads to this site:")
	d.quote(termtext.Line(u.Hostname()))
	if host := strings.ToLower(u.Hostname()); strings.Contains(host, "xn--") || utf8.RuneCountInString(host) < len(host) {
		d.say("Warning: that name has letters that may imitate another site's.")
	}
	if u.User != nil {
		d.say("Warning: what comes before the @ is not the site.")
	}
	if u.Scheme != "https" {
		d.say("Warning: the connection is not encrypted.")
	}
}

func encodeLink(link string) string {
	var out strings.Builder
	for i := range len(link) {
		if c := link[i]; c <= ' ' || c > '~' {
			out.WriteString(url.PathEscape(link[i : i+1]))
		} else {
			out.WriteByte(c)
		}
	}
	return out.String()
}

// shortName keeps a server's name, which the host chose, within its line.
func shortName(name string) string {
	name = termtext.Line(name)
	if n := fit(name, 60); n < len(name) {
		return name[:n] + "..."
	}
	return name
}
