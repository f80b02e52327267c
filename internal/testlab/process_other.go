//go:build !unix

package testlab

import "os/exec"

func ownGroup(*exec.Cmd) {}

func killGroup(cmd *exec.Cmd) { _ = cmd.Process.Kill() }

func groupIsEmpty(*exec.Cmd) bool { return true }

func dropRoot(*exec.Cmd, string) error { return nil }
