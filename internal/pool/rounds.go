package pool

import (
	"encoding/json"
	"errors"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpmoor/mcpmoor/internal/paused"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/wait"
)

// rounds readies an exchange's request to be sent again, for as long as the server
// wants something first.
type rounds struct {
	x       *Exchange
	first   json.RawMessage // the request's own params
	count   int
	backoff wait.Backoff // for a server that only wants to be asked again
	links   linkVisit
}

// afterRefusal follows a legacy server's demand for a visit to some links.
func (r *rounds) afterRefusal(refusal error) error {
	rpc, _ := errors.AsType[*jsonrpc.Error](refusal)
	links := requiredLinks(rpc.Data)
	if len(links) == 0 {
		return refusal
	}
	if links = slices.DeleteFunc(links, r.links.covers); len(links) > 0 {
		if r.count >= r.x.maxRounds() {
			return refusal
		}
		r.count++
		if err := r.links.show(r.x, links, rpc.Message, refusal); err != nil {
			return err
		}
	}
	return r.links.pause(r.x)
}

// afterInputRequired answers a result's requests, in the params of the next try.
func (r *rounds) afterInputRequired(result json.RawMessage) error {
	x := r.x
	round := &paused.Round{Number: r.count, Requests: rawjson.Get(result, "inputRequests"), State: rawjson.Get(result, "requestState")}
	switch kind, responses := r.links.classify(round.Requests); {
	case kind == reissued: // Nobody accepted these, so the try that names the first is repeated.
		return r.links.pause(x)
	case kind == sameLinks:
		round.Responses, x.at.Round = responses, round
		r.setParams()
		return r.links.pause(x)
	case r.links.timedOut() && isEmpty(round.Requests):
		return x.misbehaved("was still waiting for the user to finish with its link after %v", linkTimeout)
	case x.at.StopAtRounds && r.count > 0 && onlyLinks(round.Requests):
		round.Number-- // Whoever it is relayed to does the waiting.
	case r.count >= x.maxRounds():
		return x.tooManyRounds()
	}
	x.at.Round, x.at.Answered = round, false
	return r.finish()
}

// finish gets the exchange's round the responses that it still lacks.
func (r *rounds) finish() error {
	x, round := r.x, r.x.at.Round
	r.count = round.Number + 1
	if !x.at.Answered {
		if err := x.answerRound(); err != nil {
			return err
		}
		if round.Responses == nil { // It only wants to be asked again.
			if err := wait.Sleep(x.ctx, wait.Jitter(r.backoff.Next())); err != nil {
				return err
			}
		}
	}
	if !x.at.StopAtRounds {
		r.links.noteAnswers(round.Requests, round.Responses)
	}
	r.setParams()
	return nil
}

func (r *rounds) setParams() {
	round := r.x.at.Round
	r.x.req.Params = rawjson.Set(rawjson.Set(r.first, "inputResponses", round.Responses), "requestState", round.State)
}
