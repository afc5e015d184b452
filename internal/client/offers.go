package client

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpmoor/mcpmoor/internal/rawjson"
	"github.com/mcpmoor/mcpmoor/internal/transport"
)

// The versions that added to a client's capabilities.
const (
	withElicitation = "2025-06-18"
	withModes       = "2025-11-25"
)

// TasksExtension names the extension that replaces the tasks of 2025-11-25.
const TasksExtension = "io.modelcontextprotocol/tasks"

// An offer is what one initialize asks for.
type offer struct {
	version      string
	capabilities json.RawMessage
}

// offers steps down from the newest way to ask, as the server refuses each.
type offers struct {
	pin     string
	left    []offer
	refused int
	failure *Error // the refusal that says most
}

// newOffers lists the newest version, the same with older forms of the
// capabilities, and then, unless one is pinned, each older version.
func newOffers(cfg *Config) *offers {
	versions := slices.DeleteFunc(legacyVersions(), func(v string) bool { return isLegacy(cfg.Pin) && v > cfg.Pin })
	o := &offers{pin: cfg.Pin}
	for i, form := range versions {
		if i < 2 || cfg.Pin != "" {
			o.left = append(o.left, offer{versions[0], capabilitiesOf(form, cfg.capabilities())})
		}
	}
	if cfg.Pin == "" {
		for _, version := range versions[1:] {
			o.left = append(o.left, offer{version, capabilitiesOf(version, cfg.capabilities())})
		}
	}
	o.left = slices.CompactFunc(o.left, func(a, b offer) bool { return a.version == b.version && bytes.Equal(a.capabilities, b.capabilities) })
	return o
}

// capabilitiesOf returns the part of a client's capabilities that a legacy version has.
func capabilitiesOf(version string, all json.RawMessage) json.RawMessage {
	kept, empty := json.RawMessage("{}"), json.RawMessage("{}")
	for key, value := range rawjson.Members(all) {
		switch {
		case key == "extensions":
			// No legacy version has them, but servers of the last one look for them here.
			if value = rawjson.Set(value, TasksExtension, nil); version < withModes || bytes.Equal(value, empty) {
				continue
			}
		case version >= withModes || key == "roots" || key == "experimental":
		case key == "sampling":
			value = empty
		case key == "elicitation" && version >= withElicitation:
			value = empty
		default:
			continue
		}
		kept = rawjson.Set(kept, key, value)
	}
	return kept
}

func (o *offers) next() offer { return o.left[0] }

func (o *offers) hasOlderThan(version string) bool { return o.left[len(o.left)-1].version < version }

// keepOnly drops the offers of other versions, unless that would leave none.
func (o *offers) keepOnly(versions []string) (kept bool) {
	left := slices.DeleteFunc(slices.Clone(o.left), func(offer offer) bool { return !slices.Contains(versions, offer.version) })
	if len(left) > 0 {
		o.left = left
	}
	return len(left) > 0
}

// refuse drops the offer that the server refused with err, and any that err rules
// out. It returns nil if one is left, and else why there is no handshake.
func (o *offers) refuse(err *Error) *Error {
	asked, listed := o.next().version, offeredVersions(err)
	o.left, o.refused = o.left[1:], o.refused+1
	if o.failure == nil || blamesVersion(o.failure) && !blamesVersion(err) {
		o.failure = err
	}
	switch {
	case o.pin == "" && isModern(bestCommon(listed)):
		o.left, o.failure = nil, err
	case len(listed) > 0:
		if !o.keepOnly(listed) {
			o.left, o.failure = nil, versionError(o.pin, listed)
		}
	case o.pin == "" && blamesVersion(err):
		o.left = slices.DeleteFunc(o.left, func(offer offer) bool { return offer.version == asked })
		o.keepOnly(versionPattern.FindAllString(serverText(err), maxVersions))
	}
	if len(o.left) == 0 {
		return o.failure
	}
	return nil
}

var versionPattern = regexp.MustCompile(`\b20\d\d-\d\d-\d\d\b`)

// blamesVersion reports whether a server's words are about the protocol version.
func blamesVersion(err *Error) bool {
	text := serverText(err)
	return strings.Contains(strings.ToLower(text), "version") || slices.ContainsFunc(versionPattern.FindAllString(text, maxVersions), isSupported)
}

// isRefusal reports whether err may be how a server turns down an offer that it
// would take in an older form. Servers word that in any way, or in none.
func isRefusal(err *Error, retries int) bool {
	if err.Kind != KindRPC && err.Kind != KindHTTP || errors.Is(err, transport.ErrOtherOrigin) {
		return false
	}
	switch err.Status {
	case 0, http.StatusBadRequest, http.StatusNotAcceptable, http.StatusConflict, http.StatusPreconditionFailed,
		http.StatusUnprocessableEntity, http.StatusUpgradeRequired, http.StatusNotImplemented:
		return !isUnknownMethod(err) || blamesVersion(err)
	case http.StatusInternalServerError: // A parser's exception, if it says so or keeps coming.
		return retries >= 2 || blamesVersion(err) || strings.Contains(strings.ToLower(serverText(err)), "elicitation")
	}
	_, transient := IsTransient(err)
	return !transient && err.Status != http.StatusUnauthorized && blamesVersion(err)
}
