package chaos

import (
	"cmp"
	"errors"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/testlab"
)

// verdictOn plays a schedule on the cheapest world, which needs no shared server.
func verdictOn(t *testing.T, s schedule) error {
	s.Binary, s.Backend, s.Store = "terraform", httpServer, directoryStore
	w := new(lab).newWorld(t, s)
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

// Each schedule is one that a careless runner gets wrong. It must break a check when it is sabotaged, and none otherwise.
func TestTheCheckerTellsASabotagedRunFromASoundOne(t *testing.T) {
	testlab.Once(t, "its applies take seconds")
	t.Parallel()
	keep, replace := []string{"a", "b"}, []string{"b"}
	for name, c := range map[string]struct {
		job      jobSpec
		faults   []fault
		sabotage sabotage
		want     error
	}{
		"a wrapper hides exit code 2":      {jobSpec{Wrapper: hidesExit2, Objects: keep}, nil, emptiedPlan, errFalseAllClear},
		"Terraform is killed behind tee":   {jobSpec{Wrapper: pipesToTee, Objects: keep}, midCreate(killTerraform), forgedResult, errFalseAllClear},
		"a wrapper prefixes lines":         {jobSpec{Wrapper: garbles, Objects: replace, NoDestroy: true}, nil, droppedPolicy, errPolicyIgnored},
		"a wrapper starts a tunnel":        {jobSpec{Wrapper: startsTunnel, Objects: []string{seeded.key}}, nil, awaitedTunnel, errStuck},
		"the provider is killed in create": {jobSpec{Objects: []string{"a", "x"}}, midCreate(killProvider), lostStore, errNotBlocked},
		"Terraform outlives its tfsafe": {
			jobSpec{Wrapper: ownGroup, Objects: keep}, killAndThen(killTfsafe, unattestedUnlock), uncheckedUnlock, errLiveHolderUnlocked,
		},
	} {
		sound := schedule{Jobs: []jobSpec{c.job}, Faults: c.faults}
		if len(c.faults) > 0 {
			sound.Work = 6 * time.Second
		}
		t.Run(name+"/sound", func(t *testing.T) {
			t.Parallel()
			if err := verdictOn(t, sound); err != nil {
				t.Errorf("the checker said %v", err)
			}
		})
		t.Run(name+"/sabotaged", func(t *testing.T) {
			t.Parallel()
			s := sound
			s.Sabotage = c.sabotage
			if errors.Is(c.want, errStuck) {
				s.StuckAfter = 8 * time.Second
			}
			if err := verdictOn(t, s); !errors.Is(err, c.want) {
				t.Errorf("with %s, the checker said %v, want %v", c.sabotage, err, c.want)
			}
		})
	}
}

// This covers the remaining checks.
func TestTheCheckerCatchesSabotage(t *testing.T) {
	testlab.Once(t, "its applies take seconds")
	t.Parallel()
	one := []jobSpec{{Objects: []string{"a", "b"}}}
	for name, c := range map[string]struct {
		schedule
		want []error
	}{
		"a stray hold": {schedule{Sabotage: strayHold, Jobs: one, Work: time.Millisecond}, []error{errFalseHold, errFalseAlarm}},
		"lost journals": {
			schedule{Sabotage: lostJournals, Jobs: []jobSpec{{Objects: []string{"a", "x"}}}, Faults: midCreate(killProvider)},
			[]error{errNotReported, errFalseAllClear},
		},
		"skipped steps": {schedule{Sabotage: skipSteps, Jobs: one, Faults: midCreate(killTerraform)}, []error{errNotRecovered}},
		"private stores": {
			schedule{Sabotage: privateStores, Jobs: append(one, one...), Faults: killAndThen(killTerraform, forceUnlock)},
			[]error{errWentAhead, errNotBlocked},
		},
		"private stores, and one plan": {
			schedule{Sabotage: privateStores, SharedPlan: []string{"a", "b"}, Jobs: []jobSpec{{}, {}}, Faults: killAndThen(killTerraform, forceUnlock)},
			[]error{errPlanStartedTwice},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.Work = cmp.Or(c.Work, 4*time.Second)
			err := verdictOn(t, c.schedule)
			for _, want := range c.want {
				if !errors.Is(err, want) {
					t.Errorf("the checker said %v, want %v", err, want)
				}
			}
		})
	}
}
