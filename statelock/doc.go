// Package statelock reads Terraform's own state lock: which state a directory
// points at, who holds its lock, and what a lock error means.
//
// An [Inspector] removes only the lock that it is asked to remove. It does not
// know whether that lock's holder is alive, and removing a live holder's lock
// loses data: ask package liveness first, or use safeapply, which does. No lock
// is ever expired by age.
//
// [Open] covers the local and http backends. The packages below this one cover
// the backends that need an SDK or an API client.
package statelock
