package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/sync/errgroup"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/resources"
)

type resourcesJSON struct {
	Resources []resources.Resource `json:"resources"`
	Templates []resources.Template `json:"resourceTemplates"`
	Problems  []string             `json:"problems"`
}

type promptsJSON struct {
	Prompts  []resources.Prompt `json:"prompts"`
	Problems []string           `json:"problems"`
}

type contentsJSON struct {
	Contents []*mcp.ResourceContents `json:"contents"`
}

// openForListing starts a Session on the server that operands name, else on all.
func (a *app) openForListing(ctx context.Context, operands []string) (*host, *resources.ListOptions, error) {
	if len(operands) == 0 {
		h, err := a.openAll(ctx)
		return h, nil, err
	}
	h, err := a.openOne(ctx, operands[0])
	return h, &resources.ListOptions{Server: operands[0]}, err
}

func (a *app) listResources(ctx context.Context, operands []string) error {
	h, opts, err := a.openForListing(ctx, operands)
	if err != nil {
		return err
	}
	defer h.close()
	client := resources.NewClient(h.Session, nil)
	var (
		both      errgroup.Group
		fixed     *resources.Listing[resources.Resource]
		templates *resources.Listing[resources.Template]
	)
	both.Go(func() (err error) { fixed, err = client.Resources(ctx, opts); return err })
	both.Go(func() (err error) { templates, err = client.Templates(ctx, opts); return err })
	if err := both.Wait(); err != nil {
		return err
	}
	problems := h.problems(slices.Concat(fixed.Problems, templates.Problems))
	if a.json {
		return a.printJSON(resourcesJSON{orEmpty(fixed.Items), orEmpty(templates.Items), problems})
	}
	var rows [][]string
	for _, r := range fixed.Items {
		rows = append(rows, []string{r.Server, r.URI, r.MIMEType, summarize(r.Name, descriptionChars)})
	}
	for _, t := range templates.Items {
		rows = append(rows, []string{t.Server, t.URITemplate, t.MIMEType, summarize(t.Name, descriptionChars)})
	}
	a.printTable("resources", []string{"SERVER", "URI", "TYPE", "NAME"}, rows)
	a.noteProblems(problems)
	return nil
}

func (a *app) listPrompts(ctx context.Context, operands []string) error {
	h, opts, err := a.openForListing(ctx, operands)
	if err != nil {
		return err
	}
	defer h.close()
	prompts, err := resources.NewClient(h.Session, nil).Prompts(ctx, opts)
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

func (a *app) read(ctx context.Context, operands []string) error {
	switch {
	case a.raw && a.json:
		return usagef("--raw and --json do not go together")
	case a.raw && a.stdoutTTY:
		return usagef("--raw escapes nothing, so send it to a file or a pipe")
	}
	server, uri := operands[0], operands[1]
	h, err := a.openOne(ctx, server)
	if err != nil {
		return err
	}
	defer h.close()
	result, err := resources.NewClient(h.Session, nil).Read(ctx, server, uri)
	if err != nil {
		return err
	}
	if a.json {
		if err := a.printJSON(contentsJSON{orEmpty(result.Contents)}); err != nil {
			return err
		}
	} else {
		a.printParts(result.Contents)
	}
	if result.Unreadable > 0 {
		return fmt.Errorf("%w: %d of the resource's parts cannot be decoded", mcpruntime.ErrServer, result.Unreadable)
	}
	return nil
}

func (a *app) printParts(parts []*mcp.ResourceContents) {
	for _, part := range parts {
		if a.raw {
			fmt.Fprint(a.stdout, part.Text, string(part.Blob))
		} else {
			a.printResource(part)
		}
	}
}
