package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"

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
	if errors.Is(err, mcpruntime.ErrNotFound) {
		if path, missing := exec.LookPath(operands[0]); missing == nil { // After "--" too, one word is a server's name.
			path, _ = filepath.Abs(path)
			err = fmt.Errorf("%w; to run the program, end with: -- %s", err, shellWord(path))
		}
	}
	return h, &resources.ListOptions{Server: operands[0]}, err
}

func (a *app) listResources(ctx context.Context, operands []string) error {
	h, opts, err := a.openForListing(ctx, operands)
	if err != nil {
		return err
	}
	defer h.close()
	var (
		both      errgroup.Group
		fixed     *resources.Listing[resources.Resource]
		templates *resources.Listing[resources.Template]
	)
	both.Go(func() (err error) { fixed, err = h.resources.Resources(ctx, opts); return err })
	both.Go(func() (err error) { templates, err = h.resources.Templates(ctx, opts); return err })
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
	result, err := h.resources.Read(ctx, server, uri)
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
