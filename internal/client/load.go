package client

// A server may have this many requests open for one tenant, and opens no more
// while those hold this many bytes.
const (
	maxServerRequests     = 256
	maxServerRequestBytes = 16 << 20
)

// party is whom a server's request counts against: the tenant on whose request it
// arrived, so that one tenant's open questions block no other's. Requests that
// arrive on their own count together.
type party struct {
	tagged bool
	tenant string
}

func partyOf(tag Tag) party {
	if t, ok := tag.(interface{ Tenant() string }); ok {
		return party{true, t.Tenant()}
	}
	return party{}
}

type usage struct{ requests, bytes int }

func (u usage) full() bool {
	return u.requests >= maxServerRequests || u.bytes >= maxServerRequestBytes
}

// requestLoad is the server's open requests.
type requestLoad map[party]usage

func (l requestLoad) add(p party, requests, bytes int) {
	u := usage{l[p].requests + requests, l[p].bytes + bytes}
	if u.requests == 0 {
		delete(l, p)
	} else {
		l[p] = u
	}
}
