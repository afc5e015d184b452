package netreach

import (
	"net/netip"
	"testing"
)

func TestReachOf(t *testing.T) {
	for want, addrs := range map[Reach][]string{
		Public: {"203.0.113.1", "2001:db8::1", "64:ff9b::203.0.113.1"},
		Local:  {"127.0.0.2", "::1", "10.0.0.1", "172.16.0.1", "192.168.0.1", "100.64.0.1", "fd00::1", "::ffff:10.0.0.1", "64:ff9b::10.0.0.1", "2002:a00:1::"},
		Never:  {"169.254.0.1", "fe80::1%eth0", "0.0.0.0", "0.1.2.3", "::", "224.0.0.1", "255.255.255.255", "::ffff:169.254.0.1", "::10.0.0.1"},
	} {
		for _, addr := range addrs {
			if got := Of(netip.MustParseAddr(addr)); got != want {
				t.Errorf("%s: got %v, want %v", addr, got, want)
			}
		}
	}
}
