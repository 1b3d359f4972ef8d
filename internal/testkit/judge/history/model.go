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
)

type operation struct {
	kind kind
	name string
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
//
// Left open for porcupine, each request with an unknown outcome would double the search. So it only
// leaves a permission in the state, from the time it was made, and the first answer that needs it uses it.
type state struct {
	live bool
	id   string
	// mayEnd means that a removal of it may yet arrive. So it does after a creation
	// that the client has given up on, since the client then withdraws that.
	mayEnd bool
	// unheard counts the creations that may yet arrive.
	unheard int
	// revealed lists the ids that only finds have told of, so that none is made twice.
	revealed string
}

// anonymous is the id of what has a name, as a refusal has shown, but has not been seen.
const anonymous = "?"

// step takes the ids that creations have acknowledged, since no other creation can have made those.
func (s state) step(op operation, acknowledged map[string]bool) (bool, state) {
	vacant := !s.live || s.mayEnd
	switch {
	case op.kind == create && op.done == never:
		s.unheard++
	case op.kind == create && !op.refused:
		s.live, s.id, s.mayEnd = true, op.id, false
		return vacant, s
	case op.kind == create && !s.live:
		return s.unheard > 0, s.arrive()
	case op.kind == remove && op.done == never:
		s.mayEnd = s.mayEnd || s.id == op.id
	case op.kind == remove:
		s.live = s.live && s.id != op.id
	case op.kind == inspect && !op.refused:
		return s.live && s.id == op.id, s
	case op.kind == inspect && s.id == op.id:
		s.live = false
		return vacant, s
	case op.kind == find && op.refused: // What has ended is forgotten in time.
		s.live, s.id = false, ""
		return vacant, s
	case op.kind == find && s.id != op.id:
		ok := !acknowledged[op.id] && !strings.Contains(s.revealed, op.id+" ")
		if s.id != anonymous {
			ok, s = ok && vacant && s.unheard > 0, s.arrive()
		}
		s.id, s.revealed = op.id, s.revealed+op.id+" "
		return ok, s
	}
	return true, s
}

// arrive lets one of the unheard creations take effect.
func (s state) arrive() state {
	s.live, s.id, s.mayEnd, s.unheard = true, anonymous, true, s.unheard-1
	return s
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
		event := porcupine.Operation{Input: op, Call: int64(op.call), Return: int64(op.done)}
		if op.done == never {
			event.Return = event.Call
		} else if op.kind == create {
			acknowledged[op.id] = true
		}
		events = append(events, event)
	}
	model := porcupine.Model{
		Init: func() any { return state{} },
		Step: func(s, op, _ any) (bool, any) { return s.(state).step(op.(operation), acknowledged) },
	}
	switch porcupine.CheckOperationsTimeout(model, events, searchTime) {
	case porcupine.Illegal:
		return fmt.Errorf("%w for %s:%s", ErrNotLinearizable, name, &text)
	case porcupine.Unknown:
		return fmt.Errorf("no order was found for the history of %s in %v:%s", name, searchTime, &text)
	default:
		return nil
	}
}
