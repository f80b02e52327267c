//go:build unix

package tfconfig

import (
	"io/fs"
	"os"
	"syscall"
)

// isTrusted reports whether file belongs to someone who could change dir's configuration anyway: this user, root or dir's owner.
func isTrusted(file fs.FileInfo, dir string) bool {
	uid := owner(file)
	if uid == os.Geteuid() || uid == 0 {
		return true
	}
	info, err := os.Stat(dir)
	return err == nil && uid == owner(info)
}

func owner(file fs.FileInfo) int {
	if stat, ok := file.Sys().(*syscall.Stat_t); ok {
		return int(stat.Uid)
	}
	return -1
}
