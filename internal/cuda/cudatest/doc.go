// Package cudatest helps to test code that uses device memory. It works on a real
// driver and on Muster's test double of one. Whatever it returns ends with the
// test, and whatever goes wrong fails the test.
//
// A [Hold] stands in for a kernel that is still running:
//
//	stream := cudatest.Stream(t, gpu)
//	release := cudatest.Hold(t, stream.After())
//	stream.Copy(produce) // The "kernel's" output.
//	// Start an operation that takes stream.After(), and see that it waits.
//	release()
//
// While a stream is held, calls that wait for the whole GPU do not return: freeing
// device memory, unpinning, and closing a mapping. Cleanups run last first, so hold
// a stream after all else is set up.
package cudatest
