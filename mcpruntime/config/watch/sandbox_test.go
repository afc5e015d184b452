package watch

import "testing"

func TestOnlyAStricterSandboxNeedsNoConsent(t *testing.T) {
	const (
		off     = `"command": "a"`
		on      = off + `, "sandboxEnabled": true`
		writes  = on + `, "sandbox": {"filesystem": {"allowWrite": ["out"]}}`
		reaches = on + `, "sandbox": {"network": {"allowedDomains": ["a.test"]}, "registryCredentials": true}`
		strict  = on + `, "sandbox": {"filesystem": {"denyRead": [".env"]}, "limits": {"memoryMB": 64}}`
	)
	for _, c := range [][2]string{{off, on}, {off, writes}, {writes, on}, {reaches, on}, {on, strict}} {
		loose, tight := entry(t, c[0]), entry(t, c[1])
		if got, whole := (Change{Old: loose, New: tight}).withoutConsent(); !whole || !same(got, tight) {
			t.Errorf("from %s to %s: got %+v", c[0], c[1], got.Stdio.Sandbox)
		}
		if got, whole := (Change{Old: tight, New: loose}).withoutConsent(); whole || !same(got, tight) {
			t.Errorf("from %s to %s: got %+v", c[1], c[0], got.Stdio.Sandbox)
		}
	}
}
