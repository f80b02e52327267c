package holder_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tfsafe/tfsafe/internal/faketf"
	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// A scene is a locked state, and an apply on another machine whose record has that lock.
type scene struct {
	holder.Judge
	backend  *faketf.Backend
	recorder *ledger.Recorder
}

func inScene(t *testing.T, test func(*testing.T, *scene)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		dir, err := store.NewDir(t.TempDir())
		must(t, err)
		state := statelock.State{Backend: statelock.S3, Location: "here"}
		s := &scene{backend: &faketf.Backend{}}
		s.Judge = holder.Judge{State: state, Ledger: ledger.New(dir, state), Inspector: s.backend, Warn: t.Errorf}
		s.backend.SetLock(&statelock.Lock{ID: "lock", Operation: statelock.OperationApply, Who: "ci@runner-7", Created: time.Now()})
		s.recorder, err = s.Ledger.Open(t.Context(), ledger.Attempt{
			Run:       liveness.Run{ID: "run", Started: time.Now(), Terraform: liveness.ProcessID{Host: "runner-7", PID: 7}},
			Operation: statelock.OperationApply, Who: "ci@runner-7", LockID: "lock", MayHaveUnsavedWork: true, Beat: time.Now(),
		}, s.Ledger)
		must(t, err)
		test(t, s)
	})
}

func (s *scene) find(t *testing.T, want liveness.Verdict) *holder.Finding {
	t.Helper()
	f, err := s.Current(t.Context())
	if err != nil || f.Verdict != want {
		t.Fatalf("got %+v, %v; want %s", f, err, want)
	}
	return f
}

// die ends the apply as its supervisor would, after it saw Terraform killed.
func (s *scene) die(t *testing.T) {
	s.recorder.Stop()
	a := s.recorder.Attempt()
	a.Ended = time.Now()
	a.Finished = a.Ended
	must(t, s.recorder.Save(t.Context(), a))
}

var attested = holder.Removal{By: "on-call", Attestation: "its runner was deleted"}

func TestNothingRemovesTheLockOfALiveHolder(t *testing.T) {
	inScene(t, func(t *testing.T, s *scene) {
		defer s.recorder.Stop()
		time.Sleep(time.Hour)
		if _, err := s.Unlock(t.Context(), s.find(t, liveness.Alive), attested); !errors.Is(err, holder.ErrAlive) || s.backend.Lock() == nil {
			t.Errorf("got %v", err)
		}
	})
}

func TestSilenceNeedsAnAttestationHoweverLong(t *testing.T) {
	inScene(t, func(t *testing.T, s *scene) {
		s.recorder.Stop()
		time.Sleep(1000 * time.Hour)
		f := s.find(t, liveness.Unknown)
		if _, err := s.Reclaim(t.Context(), f); !errors.Is(err, holder.ErrNeedsAttestation) {
			t.Errorf("reclaiming gave %v", err)
		}
		blocks, err := holder.ReadBlocks(t.Context(), s.Ledger, "")
		if err != nil || !blocks.OnlySilence() {
			t.Errorf("got %+v, %v", blocks, err)
		}
		if removed, err := s.Unlock(t.Context(), f, attested); err != nil || !removed.ByUs || len(removed.Holds) != 1 {
			t.Errorf("got %+v, %v", removed, err)
		}
	})
}

func TestTheDecisionAndTheHoldComeBeforeTheRemoval(t *testing.T) {
	inScene(t, func(t *testing.T, s *scene) {
		s.die(t)
		f := s.find(t, liveness.Dead)
		s.backend.Intercept = func(ctx context.Context, _ string) error {
			holds, holdsErr := s.Ledger.Holds(ctx)
			trail, trailErr := s.Ledger.AuditTrail(ctx)
			if len(holds) != 1 || !slices.ContainsFunc(trail, func(e ledger.AuditEntry) bool { return e.Action == "reclaim" }) {
				t.Errorf("at the removal there were %+v and %+v", holds, trail)
			}
			return errors.Join(holdsErr, trailErr)
		}
		if removed, err := s.Reclaim(t.Context(), f); err != nil || !removed.ByUs || s.backend.Lock() != nil {
			t.Errorf("got %+v, %v", removed, err)
		}
	})
}

func TestOnlyProofOfDeathSparesLaterCommandsTheWatch(t *testing.T) {
	for name, c := range map[string]struct {
		verdict    liveness.Verdict
		beatsAgain bool
		want       holder.Life
	}{
		"proven":             {liveness.Dead, false, holder.Over},
		"attested":           {liveness.Unknown, false, holder.Silent},
		"proven, by mistake": {liveness.Dead, true, holder.Silent},
	} {
		t.Run(name, func(t *testing.T) {
			inScene(t, func(t *testing.T, s *scene) {
				s.recorder.Stop()
				s.Probes = []liveness.Probe{liveness.ProbeFunc(func(context.Context, liveness.Holder) (liveness.Evidence, error) {
					return liveness.Evidence{Verdict: c.verdict, Subject: liveness.Machine}, nil
				})}
				_, err := s.Unlock(t.Context(), s.find(t, c.verdict), attested)
				must(t, err)
				a := s.recorder.Attempt()
				if c.beatsAgain {
					a.Beat = time.Now().Add(time.Second)
				}
				if life, err := holder.LifeOf(t.Context(), s.Ledger, a); err != nil || life != c.want {
					t.Errorf("got %v, %v; want %v", life, err, c.want)
				}
			})
		})
	}
}

func TestOnlyTheLockThatWasJudgedGoes(t *testing.T) {
	inScene(t, func(t *testing.T, s *scene) {
		s.die(t)
		f := s.find(t, liveness.Dead)
		s.backend.SetLock(&statelock.Lock{ID: "next"})
		if _, err := s.Holder(t.Context(), f.Lock); !errors.Is(err, holder.ErrLockMoved) {
			t.Errorf("judging it again gave %v", err)
		}
		_, err := s.Reclaim(t.Context(), f)
		trail, _ := s.Ledger.AuditTrail(t.Context())
		if !errors.Is(err, statelock.ErrReplaced) || s.backend.Lock() == nil || !slices.ContainsFunc(trail, ledger.AuditEntry.LeftLock) {
			t.Errorf("got %v, with %+v", err, trail)
		}
		s.find(t, liveness.Unknown) // the dead apply says nothing of the next holder
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
