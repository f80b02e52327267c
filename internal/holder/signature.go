package holder

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/tfsafe/tfsafe/internal/background"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/statelock"
)

// RetakeWindow is how recently an apply must have read its lock to take it back. An
// unlock leaves its notice there for longer, so an apply that missed the notice cannot retake.
const RetakeWindow = 5 * time.Second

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
	if f.Lock == nil || f.Attempt != nil {
		return ""
	}
	named := signedStore.FindStringSubmatch(f.Lock.Info)
	if named != nil && len(named[1]) <= maxStoreName && named[1] != j.StoreName {
		return plain.Line(named[1])
	}
	return ""
}

// giveNotice writes into the lock that it is being removed on purpose. A holder that is alive after
// all would otherwise take it back. That holder may use another store, so the lock itself is the only
// way to reach it.
func (j Judge) giveNotice(ctx context.Context, lock *statelock.Lock) error {
	defender, ok := j.Inspector.(statelock.Defender)
	if !ok || !signed.MatchString(lock.Info) {
		return nil
	}
	err := defender.Sign(ctx, lock.ID, lock.Info+" Being removed by `tfsafe unlock`.")
	if errors.Is(err, statelock.ErrNoDefence) {
		return nil // then the holder cannot retake it either
	}
	if err == nil && !background.Sleep(ctx, RetakeWindow+time.Second/2) {
		return ctx.Err()
	}
	return err
}

var signed = regexp.MustCompile(`^tfsafe run [\w-]+\.`)
