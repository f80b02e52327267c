// Package tfsafe makes Terraform and OpenTofu applies safe to automate. It has no
// code of its own: start with [github.com/tfsafe/tfsafe/safeapply].
//
// tfsafe applies only saved plans, removes a lock only on evidence that its holder
// has ended, and stops further applies when work may be missing from state. It
// cannot stop a Terraform that is run without it. docs/guarantees.md has the exact
// promises, and defines the terms.
//
// # Packages
//
//   - safeapply plans, applies, waits, reports on a lock and removes it.
//   - auto gives a program all that the command has: store, inspector, probes and .tfsafe.hcl.
//   - recovery reconciles state after a crash or a double apply.
//   - doctor finds what leaves a repository's state unprotected.
//   - locktimeout turns past apply durations into a lock timeout.
//   - liveness decides whether a lock's holder is alive, from probes.
//   - changelock lets a pull request own a state until it merges.
//   - statelock identifies a state, and reads and removes Terraform's own lock.
//   - store keeps the records that runs share.
//
// Cloud and database SDKs appear only in auto and in the adapters below liveness, statelock
// and store, so a program links only those it imports.
package tfsafe
