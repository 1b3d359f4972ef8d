package client

import "testing"

func TestOnlyWhoLooksOnThisMachineIsToldToStartACluster(t *testing.T) {
	for address, local := range map[string]bool{"127.0.0.1:7400": true, "localhost:7400": true, "10.0.0.1:7400": false, "head-1:7400": false} {
		if hint := upHint([]string{address}); (hint != "") != local {
			t.Errorf("%s got the hint %q", address, hint)
		}
	}
}
