package history

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"
)

// searchTime bounds the search for one name.
const searchTime = time.Minute

// ErrNotLinearizable reports answers that no one order of the operations explains.
var ErrNotLinearizable = errors.New("the history is not linearizable")

type kind string

const (
	create  kind = "create"
	remove  kind = "remove"
	find    kind = "find"
	inspect kind = "inspect"
	// withdraw is the removal that a client sends by itself, when it gives up on a creation.
	withdraw kind = "withdraw"
)

type operation struct {
	kind kind
	name string
	// number is unique, but that a withdrawal has its creation's.
	number int
	// id is empty for a creation that was not acknowledged, and a find that found nothing.
	id string
	// refused means that the name was taken, or that what was read is unknown or has ended.
	refused    bool
	call, done time.Duration
}

func (op operation) String() string {
	end, outcome := op.done.String(), "ok"
	switch {
	case op.done == never:
		end, outcome = "never", "unknown"
	case op.refused:
		outcome = map[kind]string{create: "exists", find: "not found", inspect: "ended"}[op.kind]
	}
	return fmt.Sprintf("%v to %s: %s %s: %s", op.call, end, op.kind, op.id, outcome)
}

// state is that of one name: the latest group or job to have had it.
type state struct {
	live bool
	// id is empty until a find reveals what the creation with this number has made.
	id      string
	creator int
	// revealed lists the ids that finds have revealed, so that none is made twice.
	revealed string
}

// step takes the ids that creations have acknowledged, since no other creation can have made those.
func (s state) step(op operation, acknowledged map[string]bool) (bool, state) {
	switch op.kind {
	case create:
		if s.live || op.refused {
			return op.done == never || s.live == op.refused, s
		}
		s.live, s.id, s.creator = true, op.id, op.number
	case withdraw:
		s.live = s.live && s.creator != op.number
	case remove:
		s.live = s.live && s.id != op.id
	case inspect:
		return op.refused != (s.live && s.id == op.id), s
	case find:
		if op.refused { // What has ended is forgotten in time.
			return !s.live, s
		}
		if s.id == "" && s.creator != 0 && !acknowledged[op.id] && !strings.Contains(s.revealed, op.id+" ") {
			s.id, s.revealed = op.id, s.revealed+op.id+" "
		}
		return s.id == op.id, s
	}
	return true, s
}

// Check reports each name whose history is not linearizable, with that history. Call it once all operations have returned.
func (h *History) Check() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	byName := map[string][]operation{}
	for _, op := range h.operations {
		byName[op.name] = append(byName[op.name], op)
	}
	var all []error
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		all = append(all, check(name, byName[name]))
	}
	return errors.Join(all...)
}

func check(name string, operations []operation) error {
	slices.SortFunc(operations, func(a, b operation) int { return cmp.Compare(a.call, b.call) })
	var events []porcupine.Operation
	var text strings.Builder
	acknowledged := map[string]bool{}
	for _, op := range operations {
		fmt.Fprintf(&text, "\n\t%v", op)
		events = append(events, porcupine.Operation{Input: op, Call: int64(op.call), Return: int64(op.done)})
		if op.kind == create && op.done == never {
			op.kind = withdraw
			events = append(events, porcupine.Operation{Input: op, Call: int64(op.call), Return: never})
		} else if op.kind == create {
			acknowledged[op.id] = true
		}
	}
	model := porcupine.Model{
		Init: func() any { return state{} },
		Step: func(s, op, _ any) (bool, any) { return s.(state).step(op.(operation), acknowledged) },
	}
	switch porcupine.CheckOperationsTimeout(model, events, searchTime) {
	case porcupine.Illegal:
		return fmt.Errorf("%w for %s:%s", ErrNotLinearizable, name, &text)
	case porcupine.Unknown:
		return fmt.Errorf("no order was found for the history of %s in %v; use more names, so that each has fewer unknown outcomes:%s", name, searchTime, &text)
	default:
		return nil
	}
}
