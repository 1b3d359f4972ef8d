package reaper

import (
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// A mark is the number by which a tree's processes are known once their reaper is dead.
// It joins the tree's owner, which stands for the file that is held, and the reaper's id.
//
// A process inherits it twice: in its environment, and as its soft limit on file locks, which
// Linux has not enforced since 2.4. The limit outlasts what loses the environment, such as
// env -i and setproctitle. The environment serves where the limit is reset, or cannot be set.
type mark uint64

const (
	markVariable = "MUSTER_TREE"
	pidBits      = 22 // The kernel's PID_MAX_LIMIT.
	ownerBits    = 40
	// markFlag puts a mark above any limit that a person would set.
	markFlag = 1 << (pidBits + ownerBits)
)

func newMark(owner uint64, reaper int) mark { return mark(markFlag | owner<<pidBits | uint64(reaper)) }

func (m mark) isOf(owner uint64) bool { return m>>pidBits == newMark(owner, 0)>>pidBits }

// ownerOf goes by the file's inode, so that a copy of a folder owns none of the original's trees.
func ownerOf(hold *os.File) uint64 {
	info, err := hold.Stat()
	if err != nil { // There is no file.
		return rand.Uint64N(1 << ownerBits)
	}
	stat, hash := info.Sys().(*syscall.Stat_t), fnv.New64a()
	fmt.Fprint(hash, stat.Dev, stat.Ino)
	return hash.Sum64() % (1 << ownerBits)
}

// variable returns the mark as an entry of an environment.
func (m mark) variable() string { return fmt.Sprintf("%s=%d", markVariable, m) }

// wear marks this process, and so all that it starts, if its hard limit allows.
func (m mark) wear() {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_LOCKS, &limit) == nil {
		limit.Cur = uint64(m)
		_ = unix.Setrlimit(unix.RLIMIT_LOCKS, &limit)
	}
}

// marked reports whether the process has a mark that is wanted.
func (p proc) marked(wanted func(mark) bool) bool {
	has := func(file, label, ends string) bool {
		content, _ := procFile(p.pid, file)
		_, rest, _ := strings.Cut("\x00"+string(content), label)
		rest, _, _ = strings.Cut(strings.TrimLeft(rest, " "), ends)
		number, err := strconv.ParseUint(rest, 10, 64)
		return err == nil && wanted(mark(number))
	}
	return has("limits", "\nMax file locks", " ") || has("environ", "\x00"+markVariable+"=", "\x00")
}
