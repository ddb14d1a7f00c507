package replica

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// fileIdentity returns a file's inode, and its time of birth where the file system keeps one, since inodes are reused.
func fileIdentity(path string) (string, error) {
	var extended unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_INO|unix.STATX_BTIME, &extended) == nil && extended.Mask&unix.STATX_BTIME != 0 {
		return fmt.Sprintf("%d@%d.%09d", extended.Ino, extended.Btime.Sec, extended.Btime.Nsec), nil
	}
	var plain unix.Stat_t
	err := unix.Stat(path, &plain)
	return fmt.Sprint(plain.Ino), err
}
