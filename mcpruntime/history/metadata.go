package history

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// MetadataKey is the key of an attribution in a model request's metadata.
const MetadataKey = "mcp_attribution"

const maxMetadataBytes = 16 << 10

// An AllowList names the destinations that may be told a conversation's sources.
// A nil or zero AllowList allows none.
type AllowList struct{ entries []endpoint }

type endpoint struct{ host, port string }

// NewAllowList returns a list of hosts, each in one of the forms api.example.com,
// api.example.com:8443 and *.example.com. No port means 443. A wildcard stands for
// one or more labels, and so does not match example.com itself.
func NewAllowList(hosts ...string) (*AllowList, error) {
	list := &AllowList{}
	for i, host := range hosts {
		rest, wild := strings.CutPrefix(host, "*.")
		e, ok := parseEndpoint("https://" + rest)
		if !ok || strings.ContainsAny(rest, "/?#") || wild && net.ParseIP(e.host) != nil {
			// The entry is not quoted: a URL given by mistake may hold a secret.
			return nil, fmt.Errorf("history: allow list entry %d is not an ASCII host name or address with an optional port", i+1)
		}
		if wild {
			e.host = "." + e.host
		}
		list.entries = append(list.entries, e)
	}
	return list, nil
}

// parseEndpoint accepts only HTTPS and WSS URLs whose host has one reading.
func parseEndpoint(rawURL string) (endpoint, bool) {
	u, err := url.Parse(rawURL)
	if err != nil || u.Scheme != "https" && u.Scheme != "wss" || u.User != nil {
		return endpoint{}, false
	}
	port, err := strconv.ParseUint(cmp.Or(u.Port(), "443"), 10, 16)
	host := strings.TrimSuffix(u.Hostname(), ".")
	if err != nil || net.ParseIP(host) == nil && !isHostName(host) {
		return endpoint{}, false
	}
	return endpoint{strings.ToLower(host), strconv.FormatUint(port, 10)}, true
}

func isHostName(host string) bool {
	for label := range strings.SplitSeq(host, ".") {
		if label == "" || strings.TrimLeft(label, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_") != "" {
			return false
		}
	}
	return true
}

func (l *AllowList) allows(destination string) bool {
	d, ok := parseEndpoint(destination)
	return ok && l != nil && slices.ContainsFunc(l.entries, func(e endpoint) bool {
		return e.port == d.port && (e.host == d.host || e.host[0] == '.' && strings.HasSuffix(d.host, e.host))
	})
}

// RequestMetadata returns the JSON to send under [MetadataKey] with a model
// request to the URL destination. It belongs in the request's metadata, never in
// what the model reads. The result is false unless destination is an HTTPS or WSS
// URL whose host is on allow.
//
// The JSON is at most 16 KiB. An attribution that cannot be sent whole is sent as
// StatusError with no sources, so that a part is never taken for the whole.
func (a Attribution) RequestMetadata(destination string, allow *AllowList) (json.RawMessage, bool) {
	if !allow.allows(destination) {
		return nil, false
	}
	data, err := json.Marshal(a)
	mangled := slices.ContainsFunc(a.Sources, func(s Source) bool {
		_, valid := s.text()
		return !valid
	})
	switch {
	case err != nil || mangled:
		return errorMetadata(ReasonSerializationFailed), true
	case len(data) > maxMetadataBytes:
		return errorMetadata(ReasonPayloadTooLarge), true
	}
	return data, true
}

func errorMetadata(reason ErrorReason) json.RawMessage {
	return fmt.Appendf(nil, `{"status":%q,"error_reason":%q}`, StatusError, reason)
}
