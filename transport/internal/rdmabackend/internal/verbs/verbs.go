// Package verbs binds the part of libibverbs that one-sided transfers over
// reliable connections need. It loads the library at run time.
//
// Errors wrap a [syscall.Errno]. Objects are closed in the reverse order of their
// making, once, and not while they are in use.
package verbs

import "fmt"

// A Listing is a device that the library knows of.
type Listing struct {
	Name string
	// InfiniBand says that it speaks that transport, on its own cables or as RoCE. iWARP and EFA do not.
	InfiniBand bool
}

// Limits are what a device can do.
type Limits struct {
	Ports int
	// Depth is the most requests that a queue pair holds.
	Depth int
	// Reads is how many READs a queue pair can have under way, as either end.
	Reads int
}

// A PortState is how far a port has come up.
type PortState uint32

// The states that say something of the cure.
const (
	PortDown   PortState = 1
	PortInit   PortState = 2
	PortActive PortState = 4
)

// A Port is the state of a device's port at one moment.
type Port struct {
	State    PortState
	Ethernet bool
	// NeedsGRH says that packets need a global header even within a subnet, as under SR-IOV.
	NeedsGRH   bool
	LID        uint16
	MTU        int
	MaxMessage uint32
	GIDs       []GID
}

// A GID is an entry of a port's table of addresses.
type GID struct {
	Index   int
	Address [16]byte
	Type    GIDType
}

// A GIDType is the protocol that a GID is for.
type GIDType uint32

// The types of GID.
const (
	InfiniBand GIDType = 0
	RoCEv1     GIDType = 1
	RoCEv2     GIDType = 2
)

// Access is what a NIC may do with memory besides read it for this process.
type Access uint32

// The kinds of access. RelaxedOrdering lets the NIC's writes pass each other on the PCIe bus.
const (
	LocalWrite      Access = 1
	RemoteWrite     Access = 2
	RemoteRead      Access = 4
	RelaxedOrdering Access = 1 << 20
)

// An Op is the direction of a request.
type Op uint32

// The one-sided operations.
const (
	Write Op = 0
	Read  Op = 4
)

// MaxChain is the most requests that one post takes.
const MaxChain = 128

// A Request moves one run of bytes. It has no pointers, so that C may be handed a slice of them.
type Request struct {
	Local, Remote       uint64
	Length              uint32
	LocalKey, RemoteKey uint32
	Op                  Op
}

// A Completion ends a chain, or reports the request of one that failed.
type Completion struct {
	ID     uint64
	Status Status
	// Vendor is the NIC's own code for a failure.
	Vendor uint32
}

// A Status is the outcome of a request. All but Success are errors, and ruin the queue pair.
type Status uint32

// The outcomes that callers tell apart.
const (
	Success         Status = 0
	LocalLength     Status = 1
	LocalProtection Status = 4
	Flushed         Status = 5
	RemoteInvalid   Status = 9
	RemoteAccess    Status = 10
	RemoteOperation Status = 11
	RetriesExceeded Status = 12
)

var statusTexts = map[Status]string{
	LocalLength:     "the request is longer than the port takes",
	LocalProtection: "the NIC cannot reach local memory",
	Flushed:         "the connection was already broken",
	RemoteInvalid:   "the peer's NIC refused the request",
	RemoteAccess:    "the peer's NIC denied access to its memory",
	RemoteOperation: "the peer's NIC cannot reach its memory",
	RetriesExceeded: "the peer's NIC does not answer",
}

func (s Status) Error() string {
	if text, ok := statusTexts[s]; ok {
		return fmt.Sprintf("%s (status %d)", text, uint32(s))
	}
	return fmt.Sprintf("a request failed with status %d", uint32(s))
}

// A Destination is the other end of a connection, and the way there.
type Destination struct {
	// QP is the other end's number. Both directions start at sequence number PSN.
	QP, PSN uint32
	LID     uint16
	// Global adds the header that RoCE and routers need, from entry GIDIndex to GID.
	Global   bool
	GIDIndex int
	GID      [16]byte

	MTU, Reads                             int
	ServiceLevel, TrafficClass, AckTimeout int
}
