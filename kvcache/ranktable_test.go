package kvcache_test

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/kvcache"
)

func ExampleParseRankTable() {
	table := `{"version": "1.0", "status": "completed", "server_count": "1",
		"server_list": [{"server_id": "node-a", "device": [{"device_id": "3", "device_ip": "192.0.2.13"}]}]}`
	own := must(kvcache.ParseRankTable([]byte(table)))[0]
	config := kvcache.Config{Role: kvcache.Prefill, ID: "1", GPU: &own.Device, Listen: own.HostPort(26000), Key: key}
	fmt.Println(*config.GPU, config.Listen)
	// Output: 3 192.0.2.13:26000
}

func rankTableWith(old, replacement string) []byte {
	return []byte(strings.ReplaceAll(string(must(os.ReadFile("testdata/rank-table.json"))), old, replacement))
}

func TestRankTableAsPeopleWriteIt(t *testing.T) {
	want := []kvcache.RankDevice{{"node-a", 0, "192.0.2.10"}, {"node-a", 3, "192.0.2.13"}, {"node-b", 0, "2001:db8::20"}}
	for _, change := range [][2]string{
		{"\n", "\r\n"}, {`"3"`, "3"}, {`"3"`, `" 3"`}, {`"server_count": "2",`, ""}, {`"server_count": "2"`, `"server_count": 2`},
		{"{\n  \"version", "\ufeff{\n  \"version"},
	} {
		if got, err := kvcache.ParseRankTable(rankTableWith(change[0], change[1])); !slices.Equal(got, want) {
			t.Errorf("with %q for %q: got %v, %v", change[1], change[0], got, err)
		}
	}
}

func TestBadRankTables(t *testing.T) {
	for says, text := range map[string][]byte{
		"line 3 is not JSON":                          rankTableWith(`"1.0",`, `"1.0"`),
		`its status is "initializing"`:                rankTableWith("completed", "initializing"),
		"server_count is 3, but server_list has 2":    rankTableWith(`count": "2"`, `count": "3"`),
		`server_list[0].device[1]: device_id is "-3"`: rankTableWith(`"3"`, `"-3"`),
		"device_id is missing":                        rankTableWith("device_id", "id"),
		"device_id is null":                           rankTableWith(`"3"`, "null"),
		"with no port":                                rankTableWith(".13", ".13:26000"),
		`device 0 of server "node-a" is listed twice`: rankTableWith(`"3"`, `"0"`),
		"line 9: server_list":                         rankTableWith(`"192.0.2.10"`, "7"),
		"the table cannot be a JSON array":            []byte("[]"),
		"it has no device":                            []byte("{}"),
		"limit of 8 MiB":                              make([]byte, 8<<20+1),
	} {
		wantError(t, errorOf(kvcache.ParseRankTable(text)), nil, "bad rank table", says)
	}
}

func FuzzParseRankTable(f *testing.F) {
	f.Add(must(os.ReadFile("testdata/rank-table.json")))
	f.Add(rankTableWith(`"3"`, "3e0"))
	f.Fuzz(func(t *testing.T, text []byte) {
		devices, err := kvcache.ParseRankTable(text)
		if (err == nil) == (len(devices) == 0) {
			t.Fatalf("got %v and %v", devices, err)
		}
		for _, d := range devices {
			if _, err := netip.ParseAddrPort(d.HostPort(1)); err != nil || d.Device < 0 {
				t.Errorf("got %+v: %v", d, err)
			}
		}
	})
}
