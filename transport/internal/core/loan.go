package core

import (
	"context"
	"slices"
	"sync"

	"github.com/muster/muster/internal/pb/datapb"
	"github.com/muster/muster/transport"
)

// regionsPerCall keeps a reply within a frame, with descriptors of up to 4 KiB.
const regionsPerCall = 250

// A loan is a region of the peer's that this end's path has imported.
type loan struct {
	Import
	size  int64
	users int // The link's own list counts as one.
}

// loans records which regions the two ends of a link have described to each other.
// A mapping keeps its owner's memory alive, so each is given up when it is revoked.
type loans struct {
	mu       sync.Mutex
	borrowed map[transport.Region]*loan
	lent     map[transport.Region]struct{}
	revoked  uint64 // How many revocations have come.
}

// borrow fills in the loans of the regions, and imports those that are new. Whatever it returns, repay them.
func (l *link) borrow(ctx context.Context, wanted map[transport.Region]*loan) error {
	var missing []transport.Region
	l.loans.mu.Lock()
	revoked := l.loans.revoked
	for region := range wanted {
		if known := l.loans.borrowed[region]; known != nil {
			known.users++
			wanted[region] = known
		} else {
			missing = append(missing, region)
		}
	}
	l.loans.mu.Unlock()

	return l.inquire(ctx, missing, true, 0, func(region transport.Region, size int64, descriptor []byte) error {
		imported, err := l.path.Import(descriptor)
		if err != nil {
			return err
		}
		wanted[region] = &loan{Import: imported, size: size, users: 1}
		l.loans.mu.Lock()
		defer l.loans.mu.Unlock()
		// A revocation may have overtaken the reply. Then the loan serves only this read.
		if l.loans.revoked == revoked && l.loans.borrowed[region] == nil {
			wanted[region].users++
			l.loans.borrowed[region] = wanted[region]
		}
		return nil
	})
}

func (l *link) repay(taken map[transport.Region]*loan) {
	for _, loan := range taken {
		if loan != nil {
			l.repayOne(loan)
		}
	}
}

func (l *link) repayOne(loan *loan) {
	l.loans.mu.Lock()
	loan.users--
	last := loan.users == 0
	l.loans.mu.Unlock()
	if last {
		loan.Close()
	}
}

// confirm succeeds if the peer still has the regions registered. It tells the peer how much was read from them.
func (l *link) confirm(ctx context.Context, regions []transport.Region, read int64) error {
	return l.inquire(ctx, regions, false, read, func(transport.Region, int64, []byte) error { return nil })
}

// inquire asks the peer about regions, and calls found for each until one is not registered.
func (l *link) inquire(
	ctx context.Context, regions []transport.Region, describe bool, read int64, found func(_ transport.Region, size int64, descriptor []byte) error,
) error {
	for some := range slices.Chunk(regions, regionsPerCall) {
		call := &datapb.LinkCall{Describe: describe, Regions: make([]uint64, len(some)), BytesRead: read}
		read = 0
		for i, region := range some {
			call.Regions[i] = uint64(region)
		}
		reply, err := l.call(ctx, call)
		if err != nil {
			return err
		}
		if len(reply.Sizes) != len(some) || describe && len(reply.Descriptors) != len(some) {
			return violation("a reply about %d regions to a call about %d", len(reply.Sizes), len(some))
		}
		for i, region := range some {
			var descriptor []byte
			if describe {
				descriptor = reply.Descriptors[i]
			}
			if reply.Sizes[i] < 0 {
				return stale("its", region)
			}
			if err := found(region, reply.Sizes[i], descriptor); err != nil {
				return err
			}
		}
	}
	return nil
}

// lend answers an inquiry.
func (l *link) lend(call *datapb.LinkCall) *datapb.LinkReply {
	reply := &datapb.LinkReply{Sizes: make([]int64, len(call.Regions))}
	if call.Describe {
		reply.Descriptors = make([][]byte, len(call.Regions))
	}
	regions := l.endpoint.regions
	regions.mu.RLock()
	defer regions.mu.RUnlock()
	l.loans.mu.Lock()
	defer l.loans.mu.Unlock()
	for i, number := range call.Regions {
		e := regions.entries[transport.Region(number)]
		if e == nil {
			reply.Sizes[i] = unregistered
			continue
		}
		if reply.Sizes[i] = e.size; call.Describe {
			reply.Descriptors[i] = e.registrations[l.backend].Descriptor()
			l.loans.lent[transport.Region(number)] = struct{}{}
		}
	}
	if call.BytesRead > 0 && !slices.Contains(reply.Sizes, unregistered) {
		l.counters.sent.Moved(call.BytesRead)
	}
	return reply
}

// revoke tells the peer that a region has been removed, if it was lent.
func (l *link) revoke(region transport.Region) {
	l.loans.mu.Lock()
	_, lent := l.loans.lent[region]
	delete(l.loans.lent, region)
	l.loans.mu.Unlock()
	if lent {
		l.mu.Lock()
		l.outbox = appendHeader(l.outbox, header{kind: frameRevoke, region: region})
		l.unlockAndFlush()
	}
}

// takeRevocation is for inbound, which must not wait for an import to close.
func (l *link) takeRevocation(region transport.Region) {
	l.loans.mu.Lock()
	defer l.loans.mu.Unlock()
	l.loans.revoked++
	if loan := l.loans.borrowed[region]; loan != nil {
		delete(l.loans.borrowed, region)
		l.users.Go(func() { l.repayOne(loan) })
	}
}
