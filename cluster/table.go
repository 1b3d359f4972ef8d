package cluster

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/contract"
	"github.com/muster/muster/internal/pb"
)

// rememberGone is how long a departure is kept, well past the time that a leader takes to act on it.
const rememberGone = 10 * time.Minute

// memberName holds the generation, because memberlist does not notice a quick
// restart under one name, and ignores a known name on a new port for a minute.
func memberName(name string, generation uint64) string {
	return name + "@" + strconv.FormatUint(generation, 36)
}

// table follows memberlist's events. Its own list of members cannot be read without a race.
type table struct {
	mu    sync.Mutex
	alive map[string]contract.Member
	gone  map[string]time.Time
}

func newTable() *table {
	return &table{alive: map[string]contract.Member{}, gone: map[string]time.Time{}}
}

func (t *table) NotifyJoin(node *memberlist.Node) {
	var meta pb.MemberMeta
	at := strings.LastIndexByte(node.Name, '@')
	generation, err := strconv.ParseUint(node.Name[at+1:], 36, 64)
	if at < 0 || err != nil || proto.Unmarshal(node.Meta, &meta) != nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.alive[node.Name] = contract.Member{Name: node.Name[:at], Generation: generation, Address: meta.Address, Head: meta.Head}
	delete(t.gone, node.Name)
}

func (t *table) NotifyUpdate(node *memberlist.Node) { t.NotifyJoin(node) }

func (t *table) NotifyLeave(node *memberlist.Node) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.alive, node.Name)
	maps.DeleteFunc(t.gone, func(_ string, since time.Time) bool { return time.Since(since) > rememberGone })
	t.gone[node.Name] = time.Now()
}

func (t *table) members() []contract.Member {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.SortedFunc(maps.Values(t.alive), func(a, b contract.Member) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Generation, b.Generation))
	})
}

func (t *table) isGone(name string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, gone := t.gone[name]
	return gone
}

func (t *table) isAlive(name string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, alive := t.alive[name]
	return alive
}
