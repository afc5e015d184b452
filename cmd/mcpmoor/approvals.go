package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mcpmoor/mcpmoor/mcpruntime"
	"github.com/mcpmoor/mcpmoor/mcpruntime/config"
)

// shortIDChars is how much of an approval's id is shown.
const shortIDChars = 12

// approvals needs no config: an approval outlasts its server's entry.
func (a *app) approvals(ctx context.Context, operands []string) error {
	revoke := len(operands) > 0 && operands[0] == "revoke"
	switch {
	case revoke && a.all == (len(operands) > 1):
		return usagef("revoke needs either ids or --all")
	case !revoke && (a.all || len(operands) > 0):
		return usagef(`approvals takes no arguments, or "revoke" and what to revoke`)
	}
	h, err := a.open(ctx, &config.Config{}, scripted())
	if err != nil {
		return err
	}
	defer h.close()
	grants, err := h.Grants(ctx)
	if err != nil {
		if len(grants) == 0 {
			return err
		}
		a.notef("%v", err)
	}
	if revoke {
		return a.revoke(ctx, h, grants, operands[1:])
	}
	if a.json {
		return a.printJSON(map[string][]mcpruntime.Grant{"approvals": orEmpty(grants)})
	}
	heading := []string{"ID", "SERVER", "TOOL", "ORIGIN", "GIVEN"}
	if slices.ContainsFunc(grants, func(g mcpruntime.Grant) bool { return g.Extent != "" }) {
		heading = append(heading, "COVERS")
	}
	var rows [][]string
	for _, g := range grants {
		row := []string{fmt.Sprintf("%.*s", shortIDChars, g.ID), g.Server, g.Tool, g.Origin, g.Time.Local().Format(time.DateTime), cmp.Or(g.Label, "any arguments")}
		rows = append(rows, row[:len(heading)])
	}
	a.printTable("lasting approvals", heading, rows)
	return nil
}

func (a *app) revoke(ctx context.Context, h *host, grants []mcpruntime.Grant, ids []string) (err error) {
	if !a.all {
		if grants, err = pickGrants(grants, ids); err != nil {
			return err
		}
	}
	for _, g := range grants {
		if err := h.Revoke(ctx, g.ID); err != nil {
			return err
		}
		if !a.json {
			a.printf("Revoked the approval of %s on %s.", g.Tool, strings.TrimSpace(g.Server+" "+g.Label))
		}
	}
	if a.json {
		return a.printJSON(map[string][]mcpruntime.Grant{"revoked": orEmpty(grants)})
	}
	return nil
}

// pickGrants returns the one grant whose id begins with each prefix.
func pickGrants(grants []mcpruntime.Grant, prefixes []string) ([]mcpruntime.Grant, error) {
	var picked []mcpruntime.Grant
	for _, prefix := range prefixes {
		matches := slices.DeleteFunc(slices.Clone(grants), func(g mcpruntime.Grant) bool {
			return prefix == "" || !strings.HasPrefix(g.ID, prefix)
		})
		if len(matches) != 1 {
			return nil, fmt.Errorf("%d approvals have an id that begins with %q; nothing was revoked", len(matches), prefix)
		}
		if !slices.Contains(picked, matches[0]) {
			picked = append(picked, matches[0])
		}
	}
	return picked, nil
}
