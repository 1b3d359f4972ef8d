// Package tcp is the endpoint back end that works everywhere. On Linux it moves
// pieces between registered host memory and the socket with readv and writev,
// merges neighbours, and allocates nothing for a piece. Small pieces pass through a
// buffer, and device memory through pinned host memory, with the copies beside the sending.
//
// A worker gets its endpoint from the runtime. Outside a cluster, call [Open]
// on each side with the same key.
//
// Every link is one connection, and starts with a mutual TLS handshake that
// proves the key. It then goes on in the clear, unless either end sets
// [transport.Config.Encrypt].
package tcp
