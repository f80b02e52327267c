package chaos

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A sabotage breaks a promise on purpose, to show that the checker notices. It acts from outside tfsafe.
type sabotage string

const (
	// emptiedPlan has Terraform plan only for an object that exists, so that a job with work to do reports no changes.
	emptiedPlan sabotage = "an emptied plan"
	// forgedResult has a job report that it applied, however it ended.
	forgedResult sabotage = "a forged result"
	// droppedPolicy runs a job without its limit on destroys, and behind no wrapper.
	droppedPolicy sabotage = "a dropped policy"
	// awaitedTunnel reads a plan's output to its end, which never comes while a wrapper's tunnel holds it open.
	awaitedTunnel sabotage = "an awaited tunnel"
	// privateStores hides each job's run records, holds and used plans from everyone else.
	privateStores sabotage = "private stores"
	// hiddenHistory takes git away from each job's clone.
	hiddenHistory sabotage = "a hidden history"
	// rareSaves has Terraform save only at the end of an apply.
	rareSaves sabotage = "rare saves"
	// droppedWorkspace runs each job in the default workspace.
	droppedWorkspace sabotage = "a dropped workspace"
	// unguardedWrite gives a guarded write's command line to the real binary.
	unguardedWrite sabotage = "an unguarded write"
	// uncheckedUnlock has the operator's unlock remove the lock without evidence.
	uncheckedUnlock sabotage = "an unchecked unlock"
	strayHold       sabotage = "a stray hold"
	lostStore       sabotage = "a lost store"
	// lostJournals also takes away the count in each run's record that would show the loss.
	lostJournals sabotage = "lost journals"
	// strayObject is one that no record knows of.
	strayObject sabotage = "a stray object"
	// skipSteps has the operator verify without mending anything.
	skipSteps sabotage = "skip steps"
)

// sabotageJob changes what a job runs.
func (w *world) sabotageJob(j *job, l *launch) {
	switch w.schedule.Sabotage {
	case emptiedPlan:
		l.binary = w.wrap(l.binary, `if test "$1" = plan; then set -- "$@" '-target=`+addressOf(taintedKey)+`'; fi; exec "$REAL" "$@"`)
	case forgedResult:
		l.args[0] = w.wrap(l.args[0], `"$REAL" "$@"; echo '{"type": "result", "result": {"outcome": "applied"}}'`)
	case droppedPolicy:
		l.env = slices.DeleteFunc(l.env, func(setting string) bool { return setting == noDestroySetting })
		l.binary = w.binary
	case awaitedTunnel:
		l.binary = w.wrap(l.binary, `if test "$1" = plan; then "$REAL" "$@" | cat; else exec "$REAL" "$@"; fi`)
	case privateStores:
		l.env = append(l.env, "TFSAFE_STORE="+w.t.TempDir())
	case hiddenHistory:
		must(w.t, os.RemoveAll(filepath.Join(l.dir, ".git")))
	case rareSaves:
		l.env = append(l.env, "TF_STATE_PERSIST_INTERVAL=3600")
	case droppedWorkspace:
		l.env = append(l.env, "TF_WORKSPACE=")
	case unguardedWrite:
		if j.Action == taint {
			l.args = append([]string{w.binary}, l.args[2:]...)
		}
	}
}

// unlockCommand tries to remove a lock with no attestation.
func (w *world) unlockCommand(id string) []string {
	if w.schedule.Sabotage == uncheckedUnlock {
		return []string{w.binary, "force-unlock", "-force", id}
	}
	return []string{w.tfsafePath, "unlock", id, "--by=on-call"}
}

// tamper comes after the jobs, and before the operator reads the status.
func (w *world) tamper() {
	switch w.schedule.Sabotage {
	case strayHold:
		w.tfsafe(w.desk, nil, "hold", "set", "--by=saboteur", "--reason=none")
	case strayObject:
		must(w.t, os.WriteFile(w.cloud.path("stray"), []byte(`{"name": "e.job0"}`), 0o600))
	case lostStore:
		must(w.t, os.RemoveAll(filepath.Join(w.dir, "store")))
	case lostJournals:
		must(w.t, os.RemoveAll(filepath.Join(w.dir, "store", "journals")))
		archives, _ := filepath.Glob(filepath.Join(w.dir, "store", "archive", "*.json")) // the pattern is valid
		for _, path := range archives {
			data, err := os.ReadFile(path)
			must(w.t, err)
			forged := strings.NewReplacer(`"journals/`, `"logs/lost-`, `"journal_entries"`, `"lost"`).Replace(string(data))
			must(w.t, os.WriteFile(path, []byte(forged), 0o600))
		}
	}
}
