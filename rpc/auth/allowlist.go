package auth

import (
	"net/netip"
	"strings"

	"github.com/perdure-dev/perdure/actors/fault"
	storev1 "github.com/perdure-dev/perdure/proto/perdure/store/v1"
)

// Everyone is the allow-list entry that admits every address. Templates write it meaning IPv6 too.
const Everyone = "0.0.0.0/0"

const maxAllowed = 200

// CheckAllowlist checks the entries of a scheduler's allow-list.
func CheckAllowlist(entries []string) error {
	if len(entries) > maxAllowed {
		return fault.Invalid.Errorf("ipAllowlist may have at most %d entries", maxAllowed)
	}
	for _, entry := range entries {
		if !parseRange(entry).IsValid() {
			return fault.Invalid.Errorf("the ipAllowlist entry %.80q is neither an IP address nor a CIDR range", entry)
		}
	}
	return nil
}

func parseRange(entry string) netip.Prefix {
	if strings.Contains(entry, "/") {
		prefix, _ := netip.ParsePrefix(entry)
		if prefix.Addr().Is4In6() { // Callers' addresses are compared in their IPv4 form.
			return netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
		}
		return prefix
	}
	address, _ := netip.ParseAddr(entry)
	return netip.PrefixFrom(address.Unmap(), address.Unmap().BitLen())
}

func checkAddress(scheduler *storev1.Scheduler, remote string) error {
	if scheduler.GetAllowlist() == nil {
		return nil
	}
	peer, _ := netip.ParseAddrPort(remote)
	address := peer.Addr().Unmap().WithZone("")
	for _, entry := range scheduler.Allowlist.Entries {
		if entry == Everyone || parseRange(entry).Contains(address) {
			return nil
		}
	}
	return fault.Denied.Errorf("the ipAllowlist of the scheduler %s does not admit %s", scheduler.Name, address)
}
