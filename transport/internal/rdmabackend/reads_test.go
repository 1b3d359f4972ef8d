//go:build verbs

package rdmabackend

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/internal/core"
	"github.com/muster/muster/transport/internal/rdmabackend/internal/verbs"
)

// A spy counts the writes of a back end's one path, and can act between the core and a read.
type spy struct {
	*backend
	path       core.Path
	writes     atomic.Int64
	beforeRead atomic.Pointer[func()]
}

type spiedPath struct {
	core.Path
	spy *spy
}

func spyOn(e *end) *spy {
	s := new(spy)
	e.alter = func(b *backend) core.Backend {
		s.backend = b
		return s
	}
	return s
}

func (s *spy) Connect(ctx context.Context, peer core.Peer, exchange core.Exchange) (core.Path, error) {
	path, err := s.backend.Connect(ctx, peer, exchange)
	s.path = path
	return spiedPath{path, s}, err
}

func (p spiedPath) Read(ctx context.Context, segments []core.Segment) error {
	if act := p.spy.beforeRead.Swap(nil); act != nil {
		(*act)()
	}
	return p.Path.Read(ctx, segments)
}

func (p spiedPath) Write(ctx context.Context, segment core.Segment) error {
	p.spy.writes.Add(1)
	return p.Path.Write(ctx, segment)
}

// The memory is registered again after the core has checked the region, so the old key reaches the NIC.
func TestOldKeyIsRefusedAfterMemoryIsRegisteredAgain(t *testing.T) {
	near, far := apart(t)
	reader := spyOn(&near)
	p := link(t, near, far)
	old, bystander := p.copying(64<<10), p.copying(4<<20)
	var renewed transport.Region
	others := make(chan error, 1)
	reader.beforeRead.Store(new(func() {
		p.far.Deregister(old.Remote)
		renewed = p.register(p.far, old.from)
		go func() { others <- p.read(bystander.Piece) }()
	}))
	wantError(t, p.read(old.Piece), transport.ErrStale, verbs.RemoteAccess.Error())
	p.equal(old.to, make([]byte, len(old.to)))

	// That ruined the connection, but no other read.
	must(t, <-others)
	p.equal(bystander.to, bystander.from)
	wantError(t, p.read(old.Piece), transport.ErrStale)
	old.Remote = renewed
	p.moves(old)
	if notes := p.link.Notes(); len(notes) > 0 {
		t.Errorf("a sound rail was blamed: %q", notes)
	}
}

func TestOnlyManySmallRunsAreGatheredAndWritten(t *testing.T) {
	near, far := apart(t)
	source := spyOn(&far)
	p := link(t, near, far)
	c := p.copying(1 << 20)
	for _, shape := range []struct {
		name                  string
		count, length, stride int64
		written               bool
	}{
		{"small and many", 1024, 256, 512, true},
		{"small and few", 16, 256, 512, false},
		{"small, but neighbours", 1024, 256, 256, false},
		{"large enough", 512, 1024, 2048, false},
	} {
		clear(c.to)
		want := make([]byte, len(c.to))
		var pieces []transport.Piece
		for i := range shape.count {
			at := i * shape.stride
			pieces = append(pieces, transport.Piece{Local: c.Local, LocalOffset: at, Remote: c.Remote, RemoteOffset: at + 1, Length: shape.length})
			copy(want[at:at+shape.length], c.from[at+1:])
		}
		must(t, p.read(pieces...))
		p.equal(c.to, want)
		if writes := source.writes.Swap(0); writes > 0 != shape.written {
			t.Errorf("%s: the source made %d writes", shape.name, writes)
		}
	}
}

func TestPeersCannotWriteTheApplicationsMemory(t *testing.T) {
	near, far := apart(t)
	writer, target := spyOn(&near), spyOn(&far)
	p := link(t, near, far)
	source, err := writer.Register(transport.Memory{Host: random(4096)}, true)
	must(t, err)
	defer source.Close()
	for _, slot := range []bool{false, true} {
		memory := make([]byte, 4096)
		registered, err := target.Register(transport.Memory{Host: memory}, slot)
		must(t, err)
		defer registered.Close()
		imported, err := writer.path.Import(registered.Descriptor())
		must(t, err)
		err = writer.path.Write(p.ctx, core.Segment{Local: source, Remote: imported, Pieces: []transport.Piece{{Length: 4096}}})
		if slot {
			must(t, err)
			p.equal(memory, source.(*registration).host)
		} else {
			wantError(t, err, verbs.RemoteAccess)
			p.equal(memory, make([]byte, 4096))
		}
	}
}

func TestMappedFilesAndEmptyMemoryCanBeRead(t *testing.T) {
	near, far := apart(t)
	p := link(t, near, far)
	contents, name := random(256<<10), filepath.Join(t.TempDir(), "weights")
	must(t, os.WriteFile(name, contents, 0o600))
	file, err := os.Open(name)
	must(t, err)
	defer file.Close()
	for _, sharing := range []int{unix.MAP_PRIVATE, unix.MAP_SHARED} {
		mapped, err := unix.Mmap(int(file.Fd()), 0, len(contents), unix.PROT_READ, sharing)
		must(t, err)
		c := p.copying(len(contents))
		offered, unwritable := p.register(p.far, mapped), p.register(p.near, mapped)
		must(t, p.read(
			transport.Piece{Local: p.register(p.near, nil), Remote: p.register(p.far, nil)},
			transport.Piece{Local: c.Local, Remote: offered, Length: c.Length},
		))
		p.equal(c.to, contents)
		if sharing == unix.MAP_PRIVATE && p.noted("stages") { // Some kernels cannot pin the other kind.
			t.Errorf("a private mapping was staged: %q", p.link.Notes())
		}
		wantError(t, p.read(transport.Piece{Local: unwritable, Remote: c.Remote, Length: 1}), nil, "read-only")
		p.far.Deregister(offered)
		p.near.Deregister(unwritable)
		must(t, unix.Munmap(mapped))
	}
}

func TestEncryptedLinksAreRefused(t *testing.T) {
	near, far := apart(t)
	far.Encrypt = true
	_, err := tryLink(t, near, far)
	wantError(t, err, errors.ErrUnsupported, "in the clear", "Encrypt")
}

func TestIPv6HostAndPortAreJoinedWithBrackets(t *testing.T) {
	probe, err := net.Listen("tcp", "[::1]:0")
	if err != nil && os.Getenv("SOFTROCE_GUEST") == "" {
		t.Skip("this machine has no IPv6 loopback:", err)
	}
	must(t, err)
	probe.Close()
	near, far := apart(t)
	far.Listen = "[::1]:0"
	p := link(t, near, far)
	if at := p.link.Peer().HostPort; !regexp.MustCompile(`^\[::1\]:\d+$`).MatchString(at) {
		t.Errorf("the peer is at %q", at)
	}
	p.moves(p.copying(64 << 10))
}

// awake returns the goroutines of rails and completion channels that are not asleep, and how many are.
func awake() (stacks []string, asleep int) {
	dump := make([]byte, 1<<20)
	for stack := range strings.SplitSeq(string(dump[:runtime.Stack(dump, true)]), "\n\n") {
		switch state, _, _ := strings.Cut(stack, "\n"); {
		case !strings.Contains(stack, "rdmabackend/internal/"):
		case strings.Contains(state, "[select") || strings.Contains(state, "[IO wait"):
			asleep++
		default:
			stacks = append(stacks, stack)
		}
	}
	return stacks, asleep
}

func TestNothingRunsWhileALinkIsIdle(t *testing.T) {
	near, far := apart(t)
	p := link(t, near, far)
	p.moves(p.copying(1 << 20))
	p.eventually("the rails fall asleep", func() bool { stacks, _ := awake(); return len(stacks) == 0 })
	for range 100 {
		must(t, p.link.Send(p.ctx, []byte("no read"), transport.After{}))
		_, err := p.back.Receive(p.ctx)
		must(t, err)
		// Each end has a rail and the watcher of its completion channel.
		if stacks, asleep := awake(); len(stacks) > 0 || asleep != 4 {
			t.Fatalf("%d goroutines sleep, and these do not:\n%s", asleep, strings.Join(stacks, "\n\n"))
		}
	}
}

func TestMistakesThatOnlyDevicesShow(t *testing.T) {
	nic := twoNICs(t)[0]
	for want, options := range map[string]Options{
		"NICs names mlx9_9, but":  {NICs: []string{"mlx9_9"}},
		"names port 9 of " + nic:  {NICs: []string{nic + ":9"}},
		"has no GID at index 255": {GIDIndex: new(255)},
	} {
		_, err := Open(transport.Config{}, options)
		wantError(t, err, nil, want)
	}
}
