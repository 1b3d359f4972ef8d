package placement

import (
	"iter"
	"strings"
)

// A tree is an ordered set that never changes: with and without return a new one,
// which shares all but one path with the old. So a copy of the cluster costs
// nothing, and a search can go on with it while the ledger moves on.
//
// It is an AVL tree in which each subtree carries a summary of its items, by
// which a walk passes over those that cannot matter. The nil tree is empty.
type tree[T item[T, S], S summary[S]] struct {
	item        T
	left, right *tree[T, S]
	height      int32
	size        int32
	sum         S
}

type item[T any, S summary[S]] interface {
	compare(T) int
	summary() S
}

type summary[S any] interface{ merge(S) S }

// plain is the summary of a tree that needs none.
type plain struct{}

func (plain) merge(plain) plain { return plain{} }
func (plain) summary() plain    { return plain{} } //nolint:unused // A tree calls it through its type parameter.

// treeOf takes items that are in order.
func treeOf[T item[T, S], S summary[S]](items []T) *tree[T, S] {
	if len(items) == 0 {
		return nil
	}
	middle := len(items) / 2
	return branch(treeOf(items[:middle]), items[middle], treeOf(items[middle+1:]))
}

func branch[T item[T, S], S summary[S]](left *tree[T, S], it T, right *tree[T, S]) *tree[T, S] {
	t := &tree[T, S]{item: it, left: left, right: right, sum: it.summary()}
	t.height, t.size = int32(1+max(left.depth(), right.depth())), int32(1+left.len()+right.len())
	if left != nil {
		t.sum = t.sum.merge(left.sum)
	}
	if right != nil {
		t.sum = t.sum.merge(right.sum)
	}
	return t
}

// balanced is branch for subtrees whose heights may differ by two.
func balanced[T item[T, S], S summary[S]](l *tree[T, S], it T, r *tree[T, S]) *tree[T, S] {
	switch lean := l.depth() - r.depth(); {
	case lean > 1 && l.left.depth() >= l.right.depth():
		return branch(l.left, l.item, branch(l.right, it, r))
	case lean > 1:
		return branch(branch(l.left, l.item, l.right.left), l.right.item, branch(l.right.right, it, r))
	case lean < -1 && r.right.depth() >= r.left.depth():
		return branch(branch(l, it, r.left), r.item, r.right)
	case lean < -1:
		return branch(branch(l, it, r.left.left), r.left.item, branch(r.left.right, r.item, r.right))
	}
	return branch(l, it, r)
}

func (t *tree[T, S]) depth() int {
	if t == nil {
		return 0
	}
	return int(t.height)
}

func (t *tree[T, S]) len() int {
	if t == nil {
		return 0
	}
	return int(t.size)
}

// with adds an item, in place of any that compares equal.
func (t *tree[T, S]) with(it T) *tree[T, S] {
	if t == nil {
		return branch(t, it, t)
	}
	switch side := it.compare(t.item); {
	case side < 0:
		return balanced(t.left.with(it), t.item, t.right)
	case side > 0:
		return balanced(t.left, t.item, t.right.with(it))
	}
	return branch(t.left, it, t.right)
}

func (t *tree[T, S]) without(it T) *tree[T, S] {
	if t == nil {
		return nil
	}
	switch side := it.compare(t.item); {
	case side < 0:
		return balanced(t.left.without(it), t.item, t.right)
	case side > 0:
		return balanced(t.left, t.item, t.right.without(it))
	case t.right == nil:
		return t.left
	}
	next := t.right
	for next.left != nil {
		next = next.left
	}
	return balanced(t.left, next.item, t.right.without(next.item))
}

// first returns the first item that is past a point, and whose summary passes.
// If a summary passes, so must any that it is merged into. A nil test passes all.
func (t *tree[T, S]) first(past func(T) bool, passes func(S) bool) (found T, ok bool) {
	if t == nil || passes != nil && !passes(t.sum) {
		return found, false
	}
	if past(t.item) {
		if found, ok = t.left.first(past, passes); ok {
			return found, true
		}
		if passes == nil || passes(t.item.summary()) {
			return t.item, true
		}
	}
	return t.right.first(past, passes)
}

// where yields in order the items whose summary passes, under the same rule.
func (t *tree[T, S]) where(passes func(S) bool) iter.Seq[T] {
	return func(yield func(T) bool) { t.walk(passes, yield) }
}

func (t *tree[T, S]) all() iter.Seq[T] { return t.where(nil) }

func (t *tree[T, S]) walk(passes func(S) bool, yield func(T) bool) bool {
	if t == nil || passes != nil && !passes(t.sum) {
		return true
	}
	return t.left.walk(passes, yield) && (passes != nil && !passes(t.item.summary()) || yield(t.item)) && t.right.walk(passes, yield)
}

// keyed is an item of a table.
type keyed[V comparable] struct {
	plain
	key   string
	value V
}

//nolint:unused // A tree calls it through its type parameter.
func (k keyed[V]) compare(other keyed[V]) int { return strings.Compare(k.key, other.key) }

// A table is a map that never changes, in order of key.
type table[V comparable] struct{ root *tree[keyed[V], plain] }

// get returns the zero value for a key that is not there.
func (m table[V]) get(key string) (value V) {
	for t := m.root; t != nil; {
		switch side := strings.Compare(key, t.item.key); {
		case side < 0:
			t = t.left
		case side > 0:
			t = t.right
		default:
			return t.item.value
		}
	}
	return value
}

func (m table[V]) with(key string, value V) table[V] {
	return table[V]{m.root.with(keyed[V]{key: key, value: value})}
}

func (m table[V]) without(key string) table[V] { return table[V]{m.root.without(keyed[V]{key: key})} }

func (m table[V]) values() iter.Seq[V] {
	return func(yield func(V) bool) { m.root.walk(nil, func(k keyed[V]) bool { return yield(k.value) }) }
}

// changedSince visits the keys whose values have been replaced since an earlier table with the same keys.
func (m table[V]) changedSince(earlier table[V], visit func(key string)) {
	if now, then := m.root, earlier.root; now != then {
		if now.item.value != then.item.value {
			visit(now.item.key)
		}
		table[V]{now.left}.changedSince(table[V]{then.left}, visit)
		table[V]{now.right}.changedSince(table[V]{then.right}, visit)
	}
}
