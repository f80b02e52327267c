//go:build !unix

package script

import "os/exec"

func cancelAsGroup(*exec.Cmd) {}
