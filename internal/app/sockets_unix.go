//go:build unix

package app

import (
	"math"
	"net"
	"syscall"
)

// maxOpenFiles returns the process's limit of file descriptors.
func maxOpenFiles() (int, error) {
	var limit syscall.Rlimit
	err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)
	return int(min(limit.Cur, math.MaxInt32)), err
}

// hasUnreadBytes asks the kernel without taking the bytes. A socket that fails has none.
func hasUnreadBytes(conn net.Conn) bool {
	unread := 0
	if socket, err := conn.(syscall.Conn).SyscallConn(); err == nil {
		_ = socket.Control(func(fd uintptr) { unread, _, _ = syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK) })
	}
	return unread > 0
}
