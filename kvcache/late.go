package kvcache

import "slices"

// minMissed is how many of the latest transfers that a peer missed an engine remembers, at least.
const minMissed = 4096

// A leg is late if it comes after its Expect or Offer has failed. It is told so
// once, and at once, or it would wait as an early leg does and hold its blocks.
// All in this file needs the engine's mutex.
type missed struct {
	cause error
	legs  []missedLeg
}

type missedLeg struct {
	rank       int64
	peer       string // Empty for whoever pulls as that rank.
	generation uint64
}

type missedKey struct {
	work Role
	id   string
}

// missedLog forgets the older of its two maps whenever the newer is full.
type missedLog struct{ newer, older map[missedKey]*missed }

// miss records a leg of a failed transfer that its peer has yet to start.
func (t *transfer) miss(l leg) {
	log, key := &t.cache.engine.missed, missedKey{t.work, t.id}
	if log.newer[key] == nil {
		if log.newer == nil || len(log.newer) == minMissed {
			log.newer, log.older = map[missedKey]*missed{}, log.newer
		}
		log.newer[key] = &missed{cause: t.failure}
	}
	entry := missedLeg{rank: int64(l.rank)}
	if l.link != nil {
		entry.peer, entry.generation = l.link.peer, l.link.generation
	}
	log.newer[key].legs = append(log.newer[key].legs, entry)
}

// forget makes way for a new transfer of the same ID.
func (log *missedLog) forget(key missedKey) {
	delete(log.newer, key)
	delete(log.older, key)
}

// late returns why the transfer that a leg is for has failed, or nil if none has.
func (l *link) late(key missedKey, rank int64) error {
	log := &l.engine.missed
	for _, m := range []*missed{log.newer[key], log.older[key]} {
		if m == nil {
			continue
		}
		if i := slices.IndexFunc(m.legs, func(leg missedLeg) bool {
			return leg.peer == l.peer && leg.generation == l.generation || leg.peer == "" && leg.rank == rank
		}); i >= 0 {
			m.legs = slices.Delete(m.legs, i, i+1)
			return m.cause
		}
	}
	return nil
}
