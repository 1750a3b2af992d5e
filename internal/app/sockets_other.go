//go:build !unix

package app

import (
	"math"
	"net"
)

func maxOpenFiles() (int, error) { return math.MaxInt32, nil }

func hasUnreadBytes(net.Conn) bool { return false }
