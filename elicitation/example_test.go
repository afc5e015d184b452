package elicitation_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

	"github.com/mcpmoor/mcpmoor/elicitation"
)

func ExampleResolver() {
	req, err := elicitation.Parse(json.RawMessage(`{
		"message": "Where to?",
		"requestedSchema": {
			"type": "object",
			"properties": {"city": {"type": "string"}, "days": {"type": "integer", "default": 3}},
			"required": ["city", "days"]
		}
	}`))
	if err != nil {
		log.Fatal(err)
	}
	person := elicitation.ReviewerFunc(func(context.Context, *elicitation.Request) (elicitation.Response, error) {
		return elicitation.Response{Action: elicitation.Accept, Content: json.RawMessage(`{"city": "Oslo"}`)}, nil
	})
	resolver := &elicitation.Resolver{Prompter: person}
	outcome := resolver.Resolve(context.Background(), req)
	fmt.Println(outcome.By, string(outcome.MarshalResult(req)))
	// Output: person {"action":"accept","content":{"city":"Oslo","days":3}}
}

func ExampleDecide() {
	policy := elicitation.Policy{FullAccess: true, NeverAsk: true}
	fmt.Println(elicitation.Decide(policy, &elicitation.Request{Kind: elicitation.KindConfirm}, false))
	fmt.Println(elicitation.Decide(policy, &elicitation.Request{Kind: elicitation.KindURL, URL: "https://example.com/pay"}, false))
	// Output:
	// accept
	// decline
}

func ExampleRouter() {
	page := make(chan elicitation.Event, 2) // stands for a connection to a browser
	router := elicitation.NewRouter(&elicitation.RouterOptions{
		Notify: func(e elicitation.Event) { page <- e },
	})
	defer router.Close()

	go func() {
		// The handler of the page's POST takes the owner from its login.
		owner := elicitation.Owner{Tenant: "ada", SessionID: "chat-1"}
		question := (<-page).Request
		if err := router.Answer(owner, question.ID, elicitation.Response{Action: elicitation.Accept}); err != nil {
			log.Print(err)
		}
	}()

	answer, err := router.Review(context.Background(), &elicitation.Request{
		Kind: elicitation.KindConfirm, Message: "Install the plugin?", Tenant: "ada", SessionID: "chat-1",
	})
	fmt.Println(answer.Action, err, (<-page).Kind)
	// Output: accept <nil> answered
}
