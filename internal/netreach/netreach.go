// Package netreach tells public addresses from those of this machine and its
// private networks.
package netreach

import "net/netip"

// A Reach is the kind of network that an address belongs to.
type Reach int

// The kinds of network.
const (
	Public Reach = iota
	Local        // loopback, or a private network
	Never        // link-local, multicast or reserved
)

// Of returns the kind of network that addr leads to.
func Of(addr netip.Addr) Reach {
	addr = addr.Unmap().WithZone("")
	in := func(prefix string) bool { return netip.MustParsePrefix(prefix).Contains(addr) }
	b := addr.As16()
	switch {
	case addr.IsLoopback():
		return Local
	case in("64:ff9b::/96"): // NAT64 and 6to4 lead to the IPv4 address inside.
		return Of(netip.AddrFrom4([4]byte(b[12:])))
	case in("2002::/16"):
		return Of(netip.AddrFrom4([4]byte(b[2:6])))
	case !addr.IsGlobalUnicast(), in("0.0.0.0/8"), in("192.0.0.0/24"), in("240.0.0.0/4"), in("::/96"):
		return Never
	case addr.IsPrivate(), in("100.64.0.0/10"), in("198.18.0.0/15"), in("64:ff9b:1::/48"), in("fec0::/10"):
		return Local
	}
	return Public
}
