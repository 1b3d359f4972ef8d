package driver

// fatalXids names the Xids after which a GPU must be reset or repaired, by
// NVIDIA's Xid catalog. It lists those that are fatal and not those that are
// harmless, so that an application's fault never costs a GPU. docs/hardware.md has the sources.
//
// What 109 and 144 to 150 mean depends on details that NVML does not pass on. The
// driver's recovery action decides those.
var fatalXids = map[uint64]string{
	46:  "the GPU has stopped processing",
	48:  "a double-bit ECC error",
	54:  "its auxiliary power is not connected",
	62:  "a micro-controller has halted",
	64:  "faulty memory could not be remapped",
	74:  "an NVLink error",
	79:  "the GPU has fallen off the bus",
	95:  "an uncontained memory error",
	110: "a security fault",
	119: "its system processor (GSP) does not answer",
	120: "an error in its system processor (GSP)",
	136: "link training has failed",
	140: "an unrecovered ECC error",
	143: "the GPU could not be initialized",
	155: "an NVLink error",
	156: "a part of the GPU is being retired",
	158: "a fatal time-out",
}
