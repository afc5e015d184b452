package pool

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/client"
	"github.com/mcpmoor/mcpmoor/internal/errkind"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/wait"
)

const maxLinkPause = 2 * time.Second

// linkVisits follows the links that a server requires before it will run a request.
type linkVisits struct {
	accepted map[string]bool
	backoff  wait.Backoff
}

// visit shows the person the links of a refusal. Then it waits for the server's
// word that they are done, or for a while, since that word is optional.
func (v *linkVisits) visit(x *Exchange, refusal error) error {
	rpc, _ := errors.AsType[*jsonrpc.Error](refusal)
	links, ids := requiredLinks(rpc.Data)
	if len(links) == 0 {
		return refusal
	}
	if v.accepted == nil {
		v.accepted, v.backoff = map[string]bool{}, wait.Backoff{First: 250 * time.Millisecond, Max: maxLinkPause}
	}
	c := x.conn()
	completed := c.router.awaitLinks(x, ids)
	ctx, stop := x.whileConnected()
	defer stop()
	x.clock.pause()
	defer x.clock.resume()
	for _, params := range links {
		link := rawjson.StringAt(params, "url")
		if v.accepted[link] {
			continue
		}
		switch err := x.req.Caller.ShowLink(ctx, x.question(MethodElicit, params), c.explainer.secrets.Text(rpc.Message)); {
		case ctx.Err() != nil: // If only the connection has ended, the next sending says so.
			return x.ctx.Err()
		case errors.Is(err, errkind.Denied):
			return &client.Error{Kind: client.KindRPC, Sent: false, Err: err}
		case err != nil:
			return refusal
		}
		v.accepted[link] = true
	}
	// Accepting a link says nothing of when its page is done with. After a few
	// tries the person is asked again, and so can retry or give up in their own time.
	pause := v.backoff.Next()
	if pause == maxLinkPause {
		v.accepted = nil
	}
	_ = wait.SleepOr(ctx, pause, completed)
	return x.ctx.Err()
}

// requiredLinks reads the data of a refusal. It returns nothing unless all that
// the server requires is links, and not too many.
func requiredLinks(data json.RawMessage) (links []json.RawMessage, ids []string) {
	for params := range rawjson.Elements(rawjson.Get(data, "elicitations")) {
		if req, err := elicitation.Parse(params); err != nil || req.Kind != elicitation.KindURL || len(links) == maxInputRequests {
			return nil, nil
		}
		links, ids = append(links, params), append(ids, rawjson.StringAt(params, "elicitationId"))
	}
	return links, ids
}
