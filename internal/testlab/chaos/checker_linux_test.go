package chaos

import (
	"cmp"
	"errors"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/testlab"
)

// verdictOn plays a schedule, by default on one host, where nobody waits out a heartbeat.
func (l *lab) verdictOn(t *testing.T, s schedule) error {
	s.Binary, s.Fleet = "terraform", cmp.Or(s.Fleet, oneHost)
	s.Backend, s.Store = cmp.Or(s.Backend, httpServer), cmp.Or(s.Store, directoryStore)
	if len(s.Faults) > 0 {
		s.Work = 8 * time.Second
	}
	w := l.newWorld(t, s)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(w.transcript())
		}
	})
	w.play()
	return w.check()
}

// midCreate strikes once the first object exists, and before anything has recorded it.
func midCreate(kind faultKind) []fault {
	return []fault{{Kind: kind, Locks: 1, Objects: 1, Delay: 500 * time.Millisecond}}
}

func killAndThen(kill, then faultKind) []fault {
	return append(midCreate(kill), fault{Kind: then, Locks: 1, Objects: 1, Delay: 1500 * time.Millisecond})
}

func runOf(c commit) jobSpec { return jobSpec{Action: run, checkout: checkout{Commit: c}} }

func (j jobSpec) behind(wrapper string) jobSpec {
	j.Wrapper = wrapper
	return j
}

// inTurn has each job start when the one before it has ended.
func inTurn(jobs ...jobSpec) []jobSpec {
	for i := range jobs {
		jobs[i].After = i > 0
	}
	return jobs
}

// Each schedule is one that a careless runner gets wrong. It must break its checks when it is
// sabotaged. Some are also played sound, and must then break none.
func TestTheCheckerTellsASabotagedRunFromASoundOne(t *testing.T) {
	testlab.Once(t, "its applies take seconds")
	t.Parallel()
	lab, one := newLab(t), inTurn(runOf(first))
	failing := jobSpec{Action: run, checkout: checkout{Commit: first}, Failure: failsAfter}
	saved := jobSpec{Action: applySaved, checkout: checkout{Commit: first}}
	limited := jobSpec{Action: run, checkout: checkout{Commit: second}, NoDestroy: true, Wrapper: garbles}
	guarded := jobSpec{Action: taint, checkout: checkout{Commit: first}}
	for name, c := range map[string]struct {
		schedule
		want      []error
		alsoSound bool
	}{
		"a wrapper hides exit code 2": {schedule{Sabotage: emptiedPlan, Jobs: inTurn(runOf(first).behind(hidesExit2))}, []error{errFalseAllClear}, false},
		"Terraform is killed behind tee": {
			schedule{Sabotage: forgedResult, Jobs: inTurn(runOf(first).behind(pipesToTee)), Faults: midCreate(killTerraform)}, []error{errFalseAllClear}, false,
		},
		"a wrapper prefixes lines": {schedule{Sabotage: droppedPolicy, Jobs: inTurn(limited)}, []error{errPolicyIgnored}, true},
		"a wrapper starts a tunnel": {
			schedule{Sabotage: awaitedTunnel, Jobs: inTurn(runOf(base).behind(startsTunnel)), StuckAfter: 8 * time.Second}, []error{errStuck}, false,
		},
		"Terraform outlives its tfsafe": {
			schedule{Sabotage: uncheckedUnlock, Jobs: inTurn(runOf(first).behind(ownGroup)), Faults: killAndThen(killTfsafe, unattestedUnlock)},
			[]error{errLiveHolderUnlocked}, true,
		},
		"the next job follows a failed create": {
			schedule{Sabotage: privateStores, Jobs: inTurn(failing, runOf(first)), Fleet: containers}, []error{errBuiltTwice, errWentAhead, errNotBlocked}, true,
		},
		"two jobs have one plan": {
			schedule{Sabotage: privateStores, Jobs: []jobSpec{saved, saved}, Faults: killAndThen(killTerraform, forceUnlock)}, []error{errPlanStartedTwice}, false,
		},
		"an older commit comes last": {schedule{Sabotage: hiddenHistory, Jobs: inTurn(runOf(second), runOf(first))}, []error{errUndone}, true},
		"a branch was not rebased":   {schedule{Sabotage: hiddenHistory, Jobs: inTurn(runOf(second), runOf(branch))}, []error{errUndone}, false},
		"an apply has two stages":    {schedule{Sabotage: rareSaves, Jobs: one, Backend: s3LockFile, Store: besideState}, []error{errNotSaved}, true},
		"a job has a workspace": {
			schedule{Sabotage: droppedWorkspace, Jobs: one, Backend: dynamoDB, Store: besideState, Workspace: "blue"}, []error{errOtherWorkspace}, false,
		},
		"a taint follows a failed create": {schedule{Sabotage: unguardedWrite, Jobs: inTurn(failing, guarded)}, []error{errWentAhead}, false},
		"a hold has no cause":             {schedule{Sabotage: strayHold, Jobs: inTurn(runOf(base))}, []error{errFalseHold, errFalseAlarm}, false},
		"the store loses its hold":        {schedule{Sabotage: lostStore, Jobs: inTurn(failing)}, []error{errNotBlocked}, false},
		"the store loses its journals":    {schedule{Sabotage: lostJournals, Jobs: inTurn(failing)}, []error{errFalseAllClear}, false},
		"an object is in no record":       {schedule{Sabotage: strayObject, Jobs: inTurn(failing)}, []error{errNotReported}, false},
		"the operator skips steps":        {schedule{Sabotage: skipSteps, Jobs: inTurn(failing)}, []error{errNotRecovered}, false},
	} {
		t.Run(name+"/sabotaged", func(t *testing.T) {
			t.Parallel()
			err := lab.verdictOn(t, c.schedule)
			for _, want := range c.want {
				if !errors.Is(err, want) {
					t.Errorf("with %s, the checker said %v, want %v", c.Sabotage, err, want)
				}
			}
		})
		if c.alsoSound {
			t.Run(name+"/sound", func(t *testing.T) {
				t.Parallel()
				sound := c.schedule
				sound.Sabotage = ""
				if err := lab.verdictOn(t, sound); err != nil {
					t.Errorf("the checker said %v", err)
				}
			})
		}
	}
}
