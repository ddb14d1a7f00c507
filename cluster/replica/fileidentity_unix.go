//go:build unix && !linux

package replica

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// fileIdentity returns a file's inode.
func fileIdentity(path string) (string, error) {
	var stat unix.Stat_t
	err := unix.Stat(path, &stat)
	return fmt.Sprint(stat.Ino), err
}
