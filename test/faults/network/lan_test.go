//go:build faults

package network

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/muster/muster/test/faults/internal/lab"
)

// A lan is a bridge, and the machines on it.
type lan struct {
	lab.Rig
	number int32
	// desk is where the test itself, and so each of its clients, is on the bridge.
	desk     *machine
	machines []*machine
}

// A machine is a network namespace.
type machine struct {
	lab.Rig
	name, ip string
	// keeper is a process that keeps the namespace in being.
	keeper int
}

// serial numbers what all tests put in the suite's own namespace.
var serial atomic.Int32

var lans atomic.Int32

func newLAN(r lab.Rig) *lan {
	l := &lan{Rig: r, number: lans.Add(1)}
	l.desk = &machine{Rig: r, name: "clients", ip: l.ip(1), keeper: os.Getpid()}
	l.machines = []*machine{l.desk}
	// A bridge with no address of its own takes a port's, and changes it as ports come.
	l.desk.feed("ip -batch -", "link add lan%d address 02:00:00:00:00:%02[1]x type bridge\naddress add %s/24 dev lan%[1]d\nlink set lan%[1]d up", l.number, l.desk.ip)
	r.Cleanup(func() { l.desk.feed("ip -batch -", "link delete lan%d", l.number) })
	return l
}

func (l *lan) ip(host int) string { return fmt.Sprintf("10.%d.0.%d", l.number, host) }

func (l *lan) addMachine(name string) *machine {
	keeper := exec.Command("sleep", "infinity")
	keeper.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	l.Check(keeper.Start())
	m := &machine{Rig: l.Rig, name: name, ip: l.ip(len(l.machines) + 1), keeper: keeper.Process.Pid}
	l.Cleanup(func() {
		m.signal(syscall.SIGKILL)
		_, _ = keeper.Process.Kill(), keeper.Wait()
	})
	l.machines = append(l.machines, m)
	l.desk.feed("ip -batch -", "link add port%d type veth peer name eth0 netns %d\nlink set port%[1]d master lan%[3]d up", serial.Add(1), m.keeper, l.number)
	// Without segmentation offload, what a rule drops is one packet and not a run of them.
	m.feed("ip -batch -", "link set lo up\naddress add %s/24 dev eth0\nlink set eth0 gso_max_segs 1 up", m.ip)
	return m
}

func (m *machine) String() string { return m.name }

// enter is what goes before a command that is to run on the machine.
func (m *machine) enter() []string {
	return []string{"nsenter", fmt.Sprintf("--net=/proc/%d/ns/net", m.keeper)}
}

// feed runs a command on the machine, with a script for its input.
func (m *machine) feed(command, format string, args ...any) {
	m.Helper()
	words, script := append(m.enter(), strings.Fields(command)...), fmt.Sprintf(format+"\n", args...)
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Stdin = strings.NewReader(script)
	if out, err := cmd.CombinedOutput(); err != nil {
		m.Fatalf("%s on %s: %v\n%s%s", command, m, err, script, out)
	}
}

// processes returns the command line of each live process on the machine, by its id, whoever its parent has become.
func (m *machine) processes() map[int]string {
	own, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", m.keeper))
	m.Check(err)
	folders, _ := filepath.Glob("/proc/[0-9]*")
	found := map[int]string{}
	for _, folder := range folders {
		pid, _ := strconv.Atoi(filepath.Base(folder))
		if its, _ := os.Readlink(folder + "/ns/net"); its == own && pid != m.keeper {
			line, _ := os.ReadFile(folder + "/cmdline")
			found[pid] = strings.ReplaceAll(string(line), "\x00", " ")
		}
	}
	return found
}

// signal sends one to each process on the machine, and to those that they start meanwhile.
func (m *machine) signal(signal syscall.Signal) {
	for sent, more := map[int]bool{}, true; more; {
		more = false
		for pid := range m.processes() {
			if !sent[pid] {
				sent[pid], more = true, signal != syscall.SIGCONT
				_ = syscall.Kill(pid, signal) // It may have ended.
			}
		}
	}
}

// A cure ends a fault.
type cure func()

func together(cures ...cure) cure {
	return func() {
		for _, cure := range cures {
			cure()
		}
	}
}

// hang stops all that runs on the machine. Its kernel still takes connections, and acknowledges data.
func (m *machine) hang() cure {
	m.signal(syscall.SIGSTOP)
	return func() { m.signal(syscall.SIGCONT) }
}

// drop discards the packets that match a rule, from some machines to others. It does so where
// they arrive, since a sender's kernel would tell TCP, which would then not back off.
func drop(from, to []*machine, rule string) cure {
	var sources []string
	for _, m := range from {
		sources = append(sources, m.ip)
	}
	var cures []cure
	for _, m := range to {
		table := fmt.Sprint("table ip fault", serial.Add(1))
		m.feed("nft -f -", "%s {\nchain in {\ntype filter hook input priority 0\niifname != lo ip saddr { %s } %s drop\n}\n}", table, strings.Join(sources, ", "), rule)
		cures = append(cures, func() { m.feed("nft -f -", "delete %s", table) })
	}
	return together(cures...)
}

func cutOneWay(from, to []*machine) cure { return drop(from, to, "") }

func cut(some, others []*machine) cure {
	return together(cutOneWay(some, others), cutOneWay(others, some))
}

// lose drops a share of all packets, in each direction.
func (l *lan) lose(percent int) cure {
	return drop(l.machines, l.machines, fmt.Sprint("numgen random mod 100 < ", percent))
}

func (l *lan) allBut(some ...*machine) []*machine {
	return slices.DeleteFunc(slices.Clone(l.machines), func(m *machine) bool { return slices.Contains(some, m) })
}

func only(some ...*machine) []*machine { return some }
