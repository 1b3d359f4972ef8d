package collective_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/transport"
	"github.com/muster/muster/transport/collective"
	"github.com/muster/muster/transport/store"
)

var key = bytes.Repeat([]byte("k"), 32)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err, kind error, text string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v; want one that matches %v and says %q", err, kind, text)
	}
}

// each runs so many ranks at once.
func each(ranks int, run func(rank int) error) []error {
	errs := make([]error, ranks)
	var all sync.WaitGroup
	for rank := range ranks {
		all.Go(func() { errs[rank] = run(rank) })
	}
	all.Wait()
	return errs
}

func hostStore(t *testing.T) string {
	server, err := store.Listen("127.0.0.1:0", store.Config{Allow: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}})
	check(t, err)
	t.Cleanup(func() { server.Close() })
	return server.Addr().String()
}

func configs(master string, size int) (all []collective.Config) {
	for rank := range size {
		all = append(all, collective.Config{Master: master, Rank: rank, Size: size, Key: key, Silence: time.Minute})
	}
	return all
}

func join(ctx context.Context, t *testing.T, config collective.Config) (transport.Group, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	g, err := collective.Join(ctx, config)
	if err == nil {
		t.Cleanup(func() { g.Close() })
	}
	return g, err
}

func tryJoining(t *testing.T, all []collective.Config) ([]transport.Group, []error) {
	groups := make([]transport.Group, len(all))
	return groups, each(len(all), func(i int) (err error) {
		groups[i], err = join(t.Context(), t, all[i])
		return err
	})
}

func joinAll(t *testing.T, all []collective.Config) []transport.Group {
	t.Helper()
	groups, errs := tryJoining(t, all)
	check(t, errors.Join(errs...))
	return groups
}

func bytesOf(data ...byte) transport.Tensor {
	return transport.HostTensor(transport.U8, data)
}

// wantWorking has the ranks count themselves.
func wantWorking(t *testing.T, groups []transport.Group) {
	t.Helper()
	check(t, errors.Join(each(len(groups), func(i int) error {
		count := bytesOf(1)
		if err := groups[i].AllReduce(t.Context(), transport.Sum, count); err != nil || int(count.Host[0]) != groups[i].Size() {
			return fmt.Errorf("rank %d counted %d ranks: %w", i, count.Host[0], err)
		}
		return nil
	})...))
}

// untilSaid makes an attempt with ever more patience, until it ends with a text.
func untilSaid(t *testing.T, text string, attempt func(patience time.Duration) error) {
	t.Helper()
	for patience := 100 * time.Millisecond; ; patience *= 2 {
		err := attempt(patience)
		if err != nil && strings.Contains(err.Error(), text) {
			return
		} else if err == nil || patience > 15*time.Second {
			t.Fatalf("got the error %v; want one that says %q", err, text)
		}
	}
}

func TestGroupsShareAStoreByNameAndInTurn(t *testing.T) {
	t.Parallel()
	master := hostStore(t)
	both := append(configs(master, 3), configs(master, 2)...)
	both[3].Name, both[4].Name = "other", "other"
	groups := joinAll(t, both)
	wantWorking(t, groups)
	wantWorking(t, append(joinAll(t, configs(master, 2)), groups...))
}

func TestAnOldAddressInTheStoreDoesNoHarm(t *testing.T) {
	t.Parallel()
	all := configs(hostStore(t), 2)
	client, err := store.Dial(t.Context(), all[0].Master)
	check(t, err)
	defer client.Close()

	var first sync.WaitGroup
	ctx, cancel := context.WithCancel(t.Context())
	first.Go(func() {
		_, err := join(ctx, t, all[0])
		wantError(t, err, context.Canceled, "as rank 0 of 2")
	})
	old, err := client.Get(t.Context(), "muster/group/")
	cancel()
	first.Wait()
	check(t, errors.Join(err, client.Set(t.Context(), "muster/group/", old))) // As if rank 0 had been killed.
	wantWorking(t, joinAll(t, all))
}

// keepPort returns a port that the system gives to nobody else, but on which a server may listen.
func keepPort(t *testing.T) string {
	socket, err := syscall.Socket(syscall.AF_INET6, syscall.SOCK_STREAM, 0)
	check(t, err)
	t.Cleanup(func() { syscall.Close(socket) })
	check(t, syscall.Bind(socket, &syscall.SockaddrInet6{})) // It never listens.
	check(t, syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
	address, err := syscall.Getsockname(socket)
	check(t, err)
	return fmt.Sprint(address.(*syscall.SockaddrInet6).Port)
}

func TestARankHostsTheStoreOnExactlyItsAddressAndAgainAfterAFailure(t *testing.T) {
	t.Parallel()
	for _, host := range []string{"127.0.0.1", "::1"} {
		// While this listens on one loopback address, nothing can listen on them all with its port.
		port := keepPort(t)
		guard, err := net.Listen("tcp", net.JoinHostPort("127.0.0.2", port))
		check(t, err)
		defer guard.Close()
		all := configs(net.JoinHostPort(host, port), 3)
		all[1].HostStore, all[1].Hosts, all[2].Address = true, []string{host}, host
		all[0].Address = strings.TrimSuffix(all[0].Master, ":"+port) // With IPv6's brackets.
		groups := joinAll(t, all)

		_, err = collective.Join(t.Context(), all[1])
		wantError(t, err, syscall.EADDRINUSE, "only one rank may")
		groups[0].Abort(nil)
		check(t, errors.Join(each(3, func(rank int) (err error) {
			<-groups[rank].Done()
			groups[rank].Close()
			groups[rank], err = join(t.Context(), t, all[rank])
			return err
		})...))
		wantWorking(t, groups)
	}
}

func TestAStoreThatARankHostsAcceptsOnlyTheHosts(t *testing.T) {
	t.Parallel()
	all := configs("127.0.0.1:"+keepPort(t), 1)
	all[0].HostStore, all[0].Address, all[0].Hosts = true, "127.0.0.1", []string{"127.0.0.1"}
	joinAll(t, all)
	stranger := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}
	conn, err := stranger.DialContext(t.Context(), "tcp", all[0].Master)
	check(t, err)
	defer conn.Close()
	check(t, conn.SetReadDeadline(time.Now().Add(5*time.Second)))
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("got the error %v; want the store to hang up", err)
	}
}

func TestARankHostsAStoreForOtherMachinesOnlyIfTheyAreListed(t *testing.T) {
	t.Parallel()
	open := configs("0.0.0.0:"+keepPort(t), 1)[0]
	open.HostStore, open.Address = true, "127.0.0.1"
	if _, err := join(t.Context(), t, open); err == nil || !strings.Contains(err.Error(), "in Hosts, or their networks in StoreAllow") {
		t.Errorf("got the error %v; want to be asked who may use the store", err)
	}

	// The other rank's connection comes from 127.0.0.1.
	all := configs("127.0.0.2:"+keepPort(t), 2)
	all[0].HostStore, all[0].StoreAllow = true, []netip.Prefix{netip.MustParsePrefix("127.0.0.0/31")}
	wantWorking(t, joinAll(t, all))
}

func TestAWaitingGroupSaysForWhichRanks(t *testing.T) {
	t.Parallel()
	all := configs(hostStore(t), 5)
	untilSaid(t, "waiting for rank 0", func(patience time.Duration) error {
		all[1].Timeout = patience
		_, err := collective.Join(t.Context(), all[1])
		wantError(t, err, context.DeadlineExceeded, "form a group as rank 1 of 5")
		return err
	})

	// A rank that gives up may come again, and the group then forms.
	var present []transport.Group
	var waiting sync.WaitGroup
	waiting.Go(func() { present, _ = tryJoining(t, []collective.Config{all[0], all[3]}) })
	untilSaid(t, "waiting for ranks 2, 4", func(patience time.Duration) error {
		all[1].Timeout = patience
		_, err := collective.Join(t.Context(), all[1])
		return err
	})
	all[1].Timeout = 0
	late := joinAll(t, []collective.Config{all[1], all[2], all[4]})
	waiting.Wait()
	wantWorking(t, append(present, late...))
}

func TestRanksThatDoNotFitAreRefused(t *testing.T) {
	t.Parallel()
	for text, seats := range map[string][][2]int{
		"are rank 1; give each process a rank of its own": {{0, 3}, {1, 3}, {1, 3}},
		"are rank 0; give each process a rank of its own": {{0, 2}, {0, 2}},
		"rank 1 has the size 3, but rank 0 has 2":         {{0, 2}, {1, 3}},
		"rank 2 has the size 3, but rank 0 has 2":         {{0, 2}, {2, 3}},
	} {
		all := configs(hostStore(t), len(seats))
		for i, seat := range seats {
			all[i].Rank, all[i].Size = seat[0], seat[1]
		}
		_, errs := tryJoining(t, all)
		for _, err := range errs {
			wantError(t, err, transport.ErrDisagree, text)
		}
	}
}

func TestAWrongKeyIsRefusedAndTheGroupWaitsOn(t *testing.T) {
	t.Parallel()
	all := configs(hostStore(t), 2)
	check(t, errors.Join(each(2, func(rank int) error {
		if rank == 1 {
			wrong := all[1]
			wrong.Key = bytes.Repeat([]byte("x"), 32)
			_, err := collective.Join(t.Context(), wrong)
			wantError(t, err, transport.ErrWrongKey, "the same key")
		}
		_, err := join(t.Context(), t, all[rank])
		return err
	})...))
}

func TestABadConfigIsRefused(t *testing.T) {
	t.Parallel()
	good := configs(hostStore(t), 1)[0]
	for text, spoil := range map[string]func(*collective.Config){
		"the size is 0":              func(c *collective.Config) { c.Size = 0 },
		"the rank is 1, but":         func(c *collective.Config) { c.Rank = 1 },
		"the rank is -1, but":        func(c *collective.Config) { c.Rank = -1 },
		"the Timeout is -1s":         func(c *collective.Config) { c.Timeout = -time.Second },
		"the Silence is -1s":         func(c *collective.Config) { c.Silence = -time.Second },
		"not valid UTF-8":            func(c *collective.Config) { c.Name = "\xff" },
		"bad key":                    func(c *collective.Config) { c.Key = nil },
		`bad Master ""`:              func(c *collective.Config) { c.Master = "" },
		`bad Master "::1:29500"`:     func(c *collective.Config) { c.Master = "::1:29500" },
		`bad Master "127.0.0.1:0"`:   func(c *collective.Config) { c.Master = "127.0.0.1:0" },
		`bad Master "[::1]:65536"`:   func(c *collective.Config) { c.Master = "[::1]:65536" },
		"one that the others can":    func(c *collective.Config) { c.Hosts = []string{"192.0.2.1"} },
		`names the back end "smoke"`: func(c *collective.Config) { c.Options.Backends = []string{"smoke"} },
	} {
		config := good
		spoil(&config)
		_, err := join(t.Context(), t, config)
		wantError(t, err, nil, text)
	}
}
