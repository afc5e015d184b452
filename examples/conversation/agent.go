package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math/big"
	"regexp"
	"strings"

	"github.com/mcpmoor/mcpmoor/mcpruntime/conversation"
)

var wholeNumber = regexp.MustCompile(`-?\d{1,100}`)

// tally adds up the whole numbers in the texts and attached files of this
// branch. A real agent would give the same messages to a model.
func tally(ctx context.Context, turn *conversation.Turn) error {
	total := sum(turn.Message)
	for _, earlier := range turn.History {
		total.Add(total, sum(earlier.Message))
	}
	answer := fmt.Sprintf("The total is %s.", total)
	for _, word := range strings.SplitAfter(answer, " ") {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := emitText(turn, "agentMessageDelta", word); err != nil {
			return err
		}
	}
	return emitText(turn, "agentMessage", answer)
}

func sum(message conversation.Message) *big.Int {
	total := new(big.Int)
	for _, part := range message.Content {
		for _, digits := range wholeNumber.FindAllString(part.Text+string(part.Data), -1) {
			if n, ok := new(big.Int).SetString(digits, 10); ok {
				total.Add(total, n)
			}
		}
	}
	return total
}

func emitText(turn *conversation.Turn, kind conversation.EventType, text string) error {
	data, err := json.Marshal(map[string]string{"text": text})
	if err != nil {
		return err
	}
	return turn.Emit(kind, data)
}
