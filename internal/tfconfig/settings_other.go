//go:build !unix

package tfconfig

import "io/fs"

// isTrusted knows no owners here, so only the directories' own permissions keep a stranger's file out.
func isTrusted(fs.FileInfo, string) bool { return true }
