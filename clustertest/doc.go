// Package clustertest runs a whole cluster inside a test, and breaks it on request.
//
// Its heads and nodes are the real ones, with raft on disk, gossip and mutual TLS
// on loopback. Only their GPUs are simulated, and their time-outs shorter.
//
//	func TestJob(t *testing.T) {
//		worker.Register("decoder", newDecoder)
//		cluster := clustertest.Start(t, clustertest.Config{Nodes: clustertest.Nodes(3, 8)})
//		err := runDriver(cluster.Context()) // Its client.Dial finds this cluster.
//		cluster.Kill("node-1")
//		...
//	}
//
// Actors run as goroutines of the test, so the debugger, coverage and the race
// detector see them, and no worker.Main is needed. They do not get a process's
// environment, their output goes to the test's, and a handler that ignores its
// context holds up its node's end. Set [Config.Processes] to run them as on a
// real cluster. A job's commands are always processes, and need Linux.
//
// A test can kill, stop, pause and restart heads and nodes, part and delay them, fail GPUs, change
// the heads and lose their disks. [Cluster.Shake] draws such faults from a seed while the test's
// own work runs, and checks Muster's invariants after each.
//
// The network's faults act on the connections of heads, nodes, clients and goroutine actors: for
// control, calls, transfers and collectives. Those to and from worker processes, and to rendezvous
// stores, end with a killed node, but cross a partition.
package clustertest
