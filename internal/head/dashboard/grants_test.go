package dashboard

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestGrantsAreBoundedInNumberAndTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := grants{life: linkLife}
		g.add("first")
		first := g.find("first")
		for i := range maxGrants {
			g.add(fmt.Sprint(i))
		}
		if g.find("first") != nil || first.Err() == nil {
			t.Error("the oldest did not make way")
		}
		time.Sleep(linkLife - time.Second)
		if !g.spend("0") {
			t.Error("a grant ended early")
		}
		time.Sleep(2 * time.Second)
		if g.spend("1") {
			t.Error("a grant outlived its time")
		}
	})
}
