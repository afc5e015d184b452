package main

import (
	"testing"

	"github.com/mcpmoor/mcpmoor/elicitation"
)

func TestAQuestionOfAnEarlierCallIsNotTheRunningCalls(t *testing.T) {
	q := &questions{others: scripted()}
	earlier := q.begin(scripted())
	q.end()
	running := q.begin(scripted(answerJSON{Action: elicitation.Accept}))

	var actions []elicitation.Action
	for _, id := range []string{earlier, "", running} {
		answer, err := q.Review(t.Context(), &elicitation.Request{Kind: elicitation.KindConfirm, Server: "s", CallID: id, Message: id})
		must(t, err)
		actions = append(actions, answer.Action)
	}
	equal(t, actions, []elicitation.Action{"", "", elicitation.Accept})
	equal(t, q.end(), []questionJSON{{elicitation.KindConfirm, running}})
}
