// Package inspection marks the momentary lock that inspecting an http backend
// can take. The mark travels in the lock record itself, so a lock stranded by
// a crash always names the process that took it.
package inspection

import (
	"encoding/json"

	"github.com/tfsafe/tfsafe/internal/proc"
)

type mark struct {
	Format  int     `json:"tfsafe_inspection"`
	LockID  string  `json:"lock_id"`
	Process proc.ID `json:"process"`
}

// Info returns the Info field for an inspection lock taken by this process.
func Info(lockID string) string {
	data, _ := json.Marshal(mark{Format: 1, LockID: lockID, Process: proc.Self()}) // plain fields cannot fail
	return string(data)
}

// Owner returns the process that took a lock, if it is an inspection's. The ID
// must match, because some servers echo the caller's Info as the holder's.
func Owner(lockID, info string) (proc.ID, bool) {
	var m mark
	if json.Unmarshal([]byte(info), &m) != nil || m.Format != 1 || m.LockID != lockID {
		return proc.ID{}, false
	}
	return m.Process, true
}
