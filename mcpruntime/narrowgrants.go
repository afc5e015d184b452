package mcpruntime

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/elicitation"
	"github.com/mcpmoor/mcpmoor/internal/digest"
	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/termtext"
	"github.com/mcpmoor/mcpmoor/internal/toolargs"
)

// A NarrowApprovalStore also keeps the Grants that have an Extent: Save, List and
// Delete take them as any other. With a store that is not one, such approvals last
// only for a Session, and the store never sees them.
type NarrowApprovalStore interface {
	ApprovalStore
	// HasNarrow reports whether the tenant has a Grant with an Extent and any of these ids.
	HasNarrow(ctx context.Context, tenant string, ids []string) (bool, error)
}

// maxLabelBytes bounds what a Grant shows of a call.
const maxLabelBytes = 1024

// narrowGrants is the approvals, short of the whole tool, that would cover a call.
// An id digests what its grant covers, so a call is looked up and never compared.
type narrowGrants struct {
	// offers holds those that the person can choose: the same arguments, and the
	// innermost folder or the host.
	offers []Grant
	// ids holds theirs, and those of the folders further out.
	ids []string
}

// narrowGrantsOf takes the grant of the whole tool. Stored approvals depend on its
// digests, and on how toolargs finds paths: a change may only make the person be asked again.
func narrowGrantsOf(whole Grant, arguments json.RawMessage, placeOf func(key string) toolargs.Place) narrowGrants {
	var n narrowGrants
	add := func(extent elicitation.Extent, label string, lists ...[]string) {
		var d digest.Builder
		d.Add("narrow-grant/1", whole.ID, string(extent))
		for _, list := range lists {
			d.AddList(list)
		}
		grant := whole
		grant.ID, grant.Extent, grant.Label = d.Sum().String(), extent, termtext.Clip(label, maxLabelBytes)
		if n.ids = append(n.ids, grant.ID); !slices.ContainsFunc(n.offers, func(g Grant) bool { return g.Extent == extent }) {
			n.offers = append(n.offers, grant)
		}
	}
	reach := toolargs.ReachOf(arguments, placeOf)
	same := arguments
	if len(same) <= rawjson.CanonicalLimit {
		same = rawjson.Canonical(same)
	}
	// The files count too, so that a path which has become a link is asked about again.
	add(elicitation.ExtentArguments, sameArgumentsLabel(arguments, &reach), []string{digest.Of(same).String()}, reach.Files)
	if !reach.Bounded {
		return n
	}
	onHost := ""
	if reach.Host != "" {
		onHost = fmt.Sprintf("%s on %s", strings.Join(reach.URLKeys, " and "), reach.Host)
	}
	if len(reach.Folders) == 0 {
		add(elicitation.ExtentHost, "with "+onHost, reach.URLKeys, []string{reach.Host})
	}
	for _, folder := range reach.Folders {
		label := fmt.Sprintf("with %s in %q (not its hidden files), and %s", strings.Join(reach.PathKeys, " and "), folder, onHost)
		add(elicitation.ExtentFolder, strings.TrimSuffix(label, ", and "), reach.PathKeys, reach.URLKeys, []string{folder, reach.Host})
	}
	return n
}

// sameArgumentsLabel gives no value but paths and a host, since a store keeps
// it in the clear, and another may be a secret.
func sameArgumentsLabel(arguments json.RawMessage, reach *toolargs.Reach) string {
	var names []string
	for name := range rawjson.Members(arguments) {
		names = append(names, name)
	}
	if slices.Sort(names); names == nil {
		return "with no arguments"
	}
	label := "with the same " + strings.Join(names, " and ")
	if about := cmp.Or(strings.Join(reach.Files, ", "), reach.Host); about != "" {
		label += " (" + about + ")"
	}
	return label
}

// picked returns the offer of an extent, or whole for none.
func (n *narrowGrants) picked(extent elicitation.Extent, whole Grant) Grant {
	if i := slices.IndexFunc(n.offers, func(g Grant) bool { return g.Extent == extent }); i >= 0 {
		return n.offers[i]
	}
	return whole
}
