//go:build !linux

package detach

func watch(string, bool) watcher { return watcher{} }
