//go:build !linux

package main

import (
	"log"
	"syscall"
)

func endsWithParent() *syscall.SysProcAttr {
	log.Fatal("this benchmark needs Linux")
	return nil
}
