package pool

import (
	"encoding/json"
	"errors"
	"net/url"
	"regexp"
	"time"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/errkind"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/wait"
)

const (
	// linkTimeout is how long the person has for a link's page.
	linkTimeout  = 10 * time.Minute
	maxLinkPause = 3 * time.Second
)

// linkVisit is the links that the person has accepted, and may still be busy with.
// Accepting one says nothing of when its page is done, so the request is sent again
// and again. Those tries are not rounds, and show no link a second time.
type linkVisit struct {
	urls, purposes map[string]bool
	until          time.Time
	backoff        wait.Backoff
	completed      <-chan struct{} // a legacy server's word that they are done
}

// start begins the visit of links, which are the parameters of questions.
func (v *linkVisit) start(links []json.RawMessage, completed <-chan struct{}) {
	if !v.active() {
		v.urls, v.purposes = map[string]bool{}, map[string]bool{}
	}
	for _, link := range links {
		v.urls[rawjson.StringAt(link, "url")], v.purposes[purposeOf(link)] = true, true
	}
	v.until, v.completed = time.Now().Add(linkTimeout), completed
	v.backoff = wait.Backoff{First: 250 * time.Millisecond, Max: maxLinkPause}
}

func (v *linkVisit) active() bool { return time.Now().Before(v.until) }

func (v *linkVisit) timedOut() bool { return v.urls != nil && !v.active() }

// includes reports whether the person is on this very link.
func (v *linkVisit) includes(link json.RawMessage) bool {
	return v.active() && v.urls[rawjson.StringAt(link, "url")]
}

// covers reports whether the person is on this link, or on an earlier issue of it.
func (v *linkVisit) covers(link json.RawMessage) bool {
	return v.includes(link) || v.active() && v.purposes[purposeOf(link)]
}

// codePattern matches a word that looks like a one-time code, or holds one.
var codePattern = regexp.MustCompile(`\S*(\d\S{3}|\S{3}\d|[A-Z]{4}-[A-Z]{4})\S*`)

// purposeOf is what stays the same when a server makes a new link at each try: the
// site, and the message less its codes.
func purposeOf(link json.RawMessage) string {
	var host string
	if u, err := url.Parse(rawjson.StringAt(link, "url")); err == nil {
		host = u.Host
	}
	return host + " " + codePattern.ReplaceAllString(rawjson.StringAt(link, "message"), "")
}

// pause waits before the next try, with the clock stopped.
func (v *linkVisit) pause(x *Exchange) error {
	ctx, stop := x.whileConnected() // If only the connection ends, the next try says so.
	defer stop()
	x.clock.pause()
	defer x.clock.resume()
	timer := time.NewTimer(v.backoff.Next())
	defer timer.Stop()
	select {
	case <-v.completed:
		clear(v.purposes) // Another link is now another step.
	case <-timer.C:
	case <-ctx.Done():
	}
	return x.ctx.Err()
}

// Legacy servers refuse the request with error -32042 until the links are done.

// show shows the person the links of a refusal, and starts a visit if all are accepted.
func (v *linkVisit) show(x *Exchange, links []json.RawMessage, reason string, refusal error) error {
	ids := make([]string, len(links))
	for i, link := range links {
		ids[i] = rawjson.StringAt(link, "elicitationId")
	}
	completed := x.conn().router.awaitLinks(x, ids)
	ctx, stop := x.whileConnected()
	defer stop()
	x.clock.pause()
	defer x.clock.resume()
	for _, link := range links {
		switch err := x.req.Caller.ShowLink(ctx, x.question(MethodElicit, link), x.conn().explainer.secrets.Text(reason)); {
		case ctx.Err() != nil: // If only the connection has ended, the next sending says so.
			return x.ctx.Err()
		case errors.Is(err, errkind.ErrDenied):
			return &client.Error{Kind: client.KindRPC, Sent: false, Err: err}
		case err != nil:
			return refusal
		}
	}
	v.start(links, completed)
	return nil
}

// requiredLinks reads the data of a refusal. It returns nothing unless all that
// the server requires is links, and not too many.
func requiredLinks(data json.RawMessage) (links []json.RawMessage) {
	for params := range rawjson.Elements(rawjson.Get(data, "elicitations")) {
		if !isLink(params) || len(links) == maxInputRequests {
			return nil
		}
		links = append(links, params)
	}
	return links
}

func isLink(params json.RawMessage) bool {
	req, err := elicitation.Parse(params)
	return err == nil && req.Kind == elicitation.KindURL
}

// Modern servers ask for a link in a round, and then for more rounds until it is done.

// noteAnswers starts a visit if a round's answers accept any link.
func (v *linkVisit) noteAnswers(requests, answers json.RawMessage) {
	var links []json.RawMessage
	for key, request := range rawjson.Members(requests) {
		if link := linkIn(request); link != nil && rawjson.StringAt(answers, key, "action") == string(elicitation.Accept) {
			links = append(links, link)
		}
	}
	if len(links) > 0 {
		v.start(links, nil)
	} else {
		*v = linkVisit{} // The server has moved on.
	}
}

// linkIn returns the parameters of an input request that is a link, or nil.
func linkIn(request json.RawMessage) json.RawMessage {
	if params := rawjson.Get(request, "params"); rawjson.StringAt(request, "method") == MethodElicit && isLink(params) {
		return params
	}
	return nil
}

// onlyLinks reports whether a round asks for nothing but links, if for anything.
func onlyLinks(requests json.RawMessage) bool {
	for _, request := range rawjson.Members(requests) {
		if linkIn(request) == nil {
			return false
		}
	}
	return true
}

// A linkRound is what a round's requests amount to during a visit.
type linkRound int

const (
	newRound  linkRound = iota // the server wants something else
	sameLinks                  // it wants nothing, or links that were accepted
	reissued                   // it has made new links for the same purpose
)

// classify also returns the answers to a round of sameLinks.
func (v *linkVisit) classify(requests json.RawMessage) (kind linkRound, answers json.RawMessage) {
	if !v.active() {
		return newRound, nil
	}
	kind, count := sameLinks, 0
	for key, request := range rawjson.Members(requests) {
		count++
		switch link := linkIn(request); {
		case link == nil || !v.covers(link) || count > maxInputRequests:
			return newRound, nil
		case v.includes(link):
			answers = rawjson.Set(answers, key, []byte(`{"action":"accept"}`))
		default:
			kind = reissued
		}
	}
	return kind, answers
}
