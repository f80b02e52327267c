package holder

import (
	"context"
	"fmt"
	"regexp"
	"time"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/statelock"
)

// DefencePace is how often an apply that defends its lock reads it.
const DefencePace = 400 * time.Millisecond

// A Signature is what a run writes into its lock's Info, for whoever is refused
// that lock. Anyone can write the same, so it proves nothing.
type Signature struct {
	RunID, JobURL string
	// Store is empty unless other machines can reach it.
	Store            string
	Typical, Longest time.Duration
	Retaken          bool
}

func (s Signature) String() string {
	text := "tfsafe run " + s.RunID + "."
	if s.Retaken {
		text += " RETAKEN: this lock was removed while its apply was running."
	}
	if s.JobURL != "" {
		text += " Job: " + s.JobURL + " ."
	}
	if s.Store != "" {
		text += " Store: " + s.Store + " ."
	}
	if s.Typical > 0 {
		text += fmt.Sprintf(" Applies here usually take %s, and up to %s.", plain.Duration(s.Typical), plain.Duration(s.Longest))
	}
	return plain.Line(text + " Do NOT force-unlock: a lock's age proves nothing. Ask `tfsafe status` whether it is alive.")
}

const maxStoreName = 300

var signedStore = regexp.MustCompile(`^tfsafe run [\w-]+\..*? Store: (\S.*?) \.( |$)`)

// OtherStore returns the store that the lock's signature names, if that is not
// ours and ours does not know the run. It is untrusted text: never open it.
func (j Judge) OtherStore(f *Finding) string {
	if f.Lock == nil || f.Run != nil {
		return ""
	}
	if named := signedStore.FindStringSubmatch(f.Lock.Info); named != nil && len(named[1]) <= maxStoreName && named[1] != j.Session.StoreName() {
		return plain.Line(named[1])
	}
	return ""
}

// giveNotice writes into the lock that it is being removed on purpose. A holder that is alive after
// all would otherwise take it back. That holder may use another store, so the lock itself is the only
// way to reach it.
func (j Judge) giveNotice(ctx context.Context, lock *statelock.Lock) {
	defender, ok := j.Session.Inspector.(statelock.Defender)
	if !ok || !signed.MatchString(lock.Info) || defender.Sign(ctx, lock.ID, lock.Info+" Being removed by `tfsafe unlock`.") != nil {
		return
	}
	select {
	case <-ctx.Done():
	case <-time.After(5 * DefencePace):
	}
}

var signed = regexp.MustCompile(`^tfsafe run [\w-]+\.`)
