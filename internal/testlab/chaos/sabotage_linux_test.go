package chaos

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
)

// A sabotage breaks a promise on purpose, to show that the checker notices. It acts from outside tfsafe.
type sabotage string

const (
	// emptiedPlan has Terraform plan only for the object that exists, so that a job with work to do reports no changes.
	emptiedPlan sabotage = "an emptied plan"
	// forgedResult has a job report that it applied, however it ended.
	forgedResult sabotage = "a forged result"
	// droppedPolicy runs a job without its limit on destroys, and behind no wrapper.
	droppedPolicy sabotage = "a dropped policy"
	// awaitedTunnel reads a plan's output to its end, which never comes while a wrapper's tunnel holds it open.
	awaitedTunnel sabotage = "an awaited tunnel"
	// privateStores hides each job's run records, holds and used plans from everyone else.
	privateStores sabotage = "private stores"
	// uncheckedUnlock has the operator's unlock remove the lock without evidence.
	uncheckedUnlock sabotage = "an unchecked unlock"
	strayHold       sabotage = "a stray hold"
	lostStore       sabotage = "a lost store"
	lostJournals    sabotage = "lost journals"
	// skipSteps has the operator verify without mending anything.
	skipSteps sabotage = "skip steps"
)

// sabotageJob returns a job's command line and its Terraform, as the schedule's sabotage leaves them.
func (w *world) sabotageJob(args []string, binary string) ([]string, string) {
	switch w.schedule.Sabotage {
	case emptiedPlan:
		binary = w.wrap(binary, `if test "$1" = plan; then set -- "$@" '-target=`+seeded.address()+`'; fi; exec "$REAL" "$@"`)
	case forgedResult:
		args[0] = w.wrap(args[0], `"$REAL" "$@"; echo '{"type": "result", "result": {"outcome": "applied"}}'`)
	case droppedPolicy:
		args = slices.DeleteFunc(args, func(arg string) bool { return arg == noDestroyFlag })
		binary = w.binary
	case awaitedTunnel:
		binary = w.wrap(binary, `if test "$1" = plan; then "$REAL" "$@" | cat; else exec "$REAL" "$@"; fi`)
	case privateStores:
		args = append(args, "--store="+w.t.TempDir())
	}
	return args, binary
}

// unlockCommand tries to remove a lock with no attestation.
func (w *world) unlockCommand(id string) []string {
	if w.schedule.Sabotage == uncheckedUnlock {
		return []string{w.binary, "force-unlock", "-force", id}
	}
	return []string{w.tfsafePath(), "unlock", id, "--by=on-call"}
}

// tamper comes after the jobs, and before the operator reads the status.
func (w *world) tamper() {
	switch w.schedule.Sabotage {
	case strayHold:
		w.tfsafe(nil, "hold", "set", "--by=saboteur", "--reason=none")
	case lostStore:
		must(w.t, os.RemoveAll(filepath.Join(w.dir, "store")))
	case lostJournals:
		must(w.t, os.RemoveAll(filepath.Join(w.dir, "store", "journals")))
		archives, _ := filepath.Glob(filepath.Join(w.dir, "store", "archive", "*.json")) // the pattern is valid
		for _, path := range archives {
			data, err := os.ReadFile(path)
			must(w.t, err)
			must(w.t, os.WriteFile(path, bytes.ReplaceAll(data, []byte(`"journals/`), []byte(`"logs/lost-`)), 0o600))
		}
	}
}
