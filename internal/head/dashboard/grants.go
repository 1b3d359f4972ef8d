package dashboard

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"slices"
	"sync"
	"time"
)

const (
	linkLife    = 5 * time.Minute
	sessionLife = 12 * time.Hour
	// maxGrants bounds the unused links, and the sessions. The oldest makes way.
	maxGrants = 256
)

// grants are secrets that let their holder in for a while: links, or sessions.
type grants struct {
	life time.Duration

	mu   sync.Mutex
	live []*grant // Oldest first.
}

// A grant's context ends when it expires or is revoked.
type grant struct {
	context.Context
	revoke context.CancelFunc
	// digest stands in for the secret, so that the time of a search says nothing of it.
	digest [sha256.Size]byte
}

func newSecret() string { return rand.Text() }

func (g *grants) add(secret string) {
	added := &grant{digest: sha256.Sum256([]byte(secret))}
	added.Context, added.revoke = context.WithTimeout(context.Background(), g.life)
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.live = slices.DeleteFunc(g.live, func(old *grant) bool { return old.Err() != nil }); len(g.live) == maxGrants {
		g.live[0].revoke()
		g.live = g.live[1:]
	}
	g.live = append(g.live, added)
}

// find returns nil unless the secret's grant still stands.
func (g *grants) find(secret string) *grant {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.search(secret)
}

// spend revokes a grant, and reports whether it stood. Of several callers, only one is told so.
func (g *grants) spend(secret string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	found := g.search(secret)
	if found != nil {
		found.revoke()
	}
	return found != nil
}

func (g *grants) search(secret string) *grant {
	digest := sha256.Sum256([]byte(secret))
	for _, candidate := range g.live {
		if candidate.digest == digest && candidate.Err() == nil {
			return candidate
		}
	}
	return nil
}
