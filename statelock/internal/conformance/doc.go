// Package conformance is one test suite for every inspector, run against locks
// that real Terraform takes on real or emulated servers.
package conformance
