package detach

import (
	"os"

	"golang.org/x/sys/unix"
)

// watch watches for the file to be closed and, if asked, written. A user gets only so many watchers.
func watch(path string, writes bool) watcher {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return watcher{}
	}
	var changes uint32 = unix.IN_CLOSE_WRITE
	if writes {
		changes |= unix.IN_MODIFY
	}
	if _, err := unix.InotifyAddWatch(fd, path, changes); err != nil {
		_ = unix.Close(fd)
		return watcher{}
	}
	return watcher{os.NewFile(uintptr(fd), "inotify")}
}
