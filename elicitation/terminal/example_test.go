package terminal_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/elicitation/terminal"
)

func ExamplePrompter() {
	prompter := terminal.New(strings.NewReader("y\n"), os.Stdout) // os.Stdin, for a person
	answer, err := prompter.Review(context.Background(), &elicitation.Request{
		Kind:   elicitation.KindApproval,
		Server: "files",
		Approval: &elicitation.Approval{
			Tool:      "delete",
			Arguments: []elicitation.Argument{{Name: "path", Value: json.RawMessage(`"notes.txt"`)}},
		},
	})
	fmt.Println(answer.Action, err)
	// Output:
	// === Approval needed: the assistant wants to call a tool ===
	//   | Server: files
	//   | Tool: delete
	// Arguments:
	//   | path: "notes.txt"
	// Allow this call? [y]es, [n]o (default), [c]ancel: accept <nil>
}

func ExamplePrompter_Write() {
	prompter := terminal.New(os.Stdin, os.Stdout)
	fmt.Fprintln(prompter, "The model says:", terminal.Escape("all \x1b[2Jclear"))
	// Output: The model says: all \x1b[2Jclear
}
