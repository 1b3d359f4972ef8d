//go:build !linux

package transport

func adviseHugePages([]byte) {}
