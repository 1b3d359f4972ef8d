//go:build !linux || !cgo

package verbs

import "errors"

var errAbsent = errors.New("this program cannot load libibverbs: build it for Linux with CGO_ENABLED=1")

// List says that there is no library.
func List() ([]Listing, error) { return nil, errAbsent }

// Open says that there is no library, so nothing below is ever called.
func Open(string) (*Device, error) { return nil, errAbsent }

//revive:disable:exported The files that bind the library document these.

type (
	Device struct{ Limits }
	MR     struct{ LocalKey, RemoteKey uint32 }
	CQ     struct{}
	QP     struct{}
)

func (*Device) Close()                                                        {}
func (*Device) Port(int) (Port, error)                                        { return Port{}, errAbsent }
func (*Device) Register(uintptr, int64, uint64, Access) (*MR, error)          { return nil, errAbsent }
func (*Device) RegisterDMABuf(int, int64, int64, uint64, Access) (*MR, error) { return nil, errAbsent }
func (*Device) NewSilentCQ() (*CQ, error)                                     { return nil, errAbsent }
func (*Device) NewCQ(int) (*CQ, error)                                        { return nil, errAbsent }
func (*Device) NewQP(*CQ, int, int, Access) (*QP, error)                      { return nil, errAbsent }
func (*MR) Close() error                                                      { return errAbsent }
func (*CQ) Arm() error                                                        { return errAbsent }
func (*CQ) Events() <-chan struct{}                                           { return nil }
func (*CQ) Poll() ([]Completion, error)                                       { return nil, errAbsent }
func (*CQ) Close()                                                            {}
func (*QP) Number() uint32                                                    { return 0 }
func (*QP) Connect(Destination) error                                         { return errAbsent }
func (*QP) Post(uint64, []Request) error                                      { return errAbsent }
func (*QP) Close()                                                            {}
