//go:build !linux

package tfcli

import "syscall"

func childAttributes() *syscall.SysProcAttr { return nil }
