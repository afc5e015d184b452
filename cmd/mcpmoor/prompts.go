package main

import (
	"context"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpmoor/mcpmoor/resources"
)

type promptsJSON struct {
	Prompts  []resources.Prompt `json:"prompts"`
	Problems []string           `json:"problems"`
}

func (a *app) listPrompts(ctx context.Context, operands []string) error {
	h, opts, err := a.openForListing(ctx, operands)
	if err != nil {
		return err
	}
	defer h.close()
	prompts, err := h.resources.Prompts(ctx, opts)
	if err != nil {
		return err
	}
	problems := h.problems(prompts.Problems)
	if a.json {
		return a.printJSON(promptsJSON{orEmpty(prompts.Items), problems})
	}
	var rows [][]string
	for _, p := range prompts.Items {
		rows = append(rows, []string{p.Server, p.Name, promptArguments(p.Arguments), summarize(p.Description, descriptionChars)})
	}
	a.printTable("prompts", []string{"SERVER", "PROMPT", "ARGUMENTS", "DESCRIPTION"}, rows)
	a.noteProblems(problems)
	return nil
}

// promptArguments names the arguments, the optional ones in brackets.
func promptArguments(arguments []*mcp.PromptArgument) string {
	var names []string
	for _, argument := range arguments {
		switch {
		case argument == nil:
		case argument.Required:
			names = append(names, argument.Name)
		default:
			names = append(names, "["+argument.Name+"]")
		}
	}
	return strings.Join(names, " ")
}

func (a *app) getPrompt(ctx context.Context, operands []string) error {
	arguments, err := pairs("prompt", operands[2:], "=")
	if err != nil {
		return err
	}
	h, err := a.openOne(ctx, operands[0])
	if err != nil {
		return err
	}
	defer h.close()
	prompt, err := h.resources.GetPrompt(ctx, &resources.PromptRequest{Server: operands[0], Name: operands[1], Arguments: arguments})
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(prompt.Raw)
	}
	for _, message := range prompt.Messages {
		a.printf("[%s]", message.Role)
		a.printContent([]mcp.Content{message.Content})
	}
	return nil
}
