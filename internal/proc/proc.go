// Package proc names operating-system processes in a way that survives PID
// reuse, and says what has become of them. Only Linux gives enough to do so;
// elsewhere every process is out of sight.
package proc

// An ID names one process, once and for all.
type ID struct {
	Host         string `json:"host"`
	BootID       string `json:"boot_id"`
	PIDNamespace string `json:"pid_namespace"`
	PID          int    `json:"pid"`
	// StartTicks is when it started, in clock ticks since boot.
	StartTicks uint64 `json:"start_ticks"`
}

// A Fate is what has become of a process.
type Fate int

// The fates that [ID.Fate] tells apart.
const (
	// OutOfSight: another machine, boot or PID namespace, or hidden from this user.
	OutOfSight Fate = iota
	Running
	Stopped
	// Exited includes zombies.
	Exited
	// Reused: its PID now belongs to another process.
	Reused
)

// A Member is a live process in a process group.
type Member struct {
	ID
	Name   string
	Parent int
}
