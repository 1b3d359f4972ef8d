//go:build !amd64

package shmbackend

func stream(to, from []byte) { copy(to, from) }
