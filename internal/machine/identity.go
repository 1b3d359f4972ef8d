package machine

import "os"

// An Identity tells what two processes share: a running kernel, a network, and a view of processes.
type Identity struct{ Boot, NetworkNamespace, PIDNamespace string }

// Identify returns this process's. It needs Linux's /proc, and after an error has what it had read by then.
func Identify() (id Identity, _ error) {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return id, err
	}
	id.Boot = string(boot)
	if id.NetworkNamespace, err = os.Readlink("/proc/self/ns/net"); err != nil {
		return id, err
	}
	id.PIDNamespace, err = os.Readlink("/proc/self/ns/pid")
	return id, err
}
