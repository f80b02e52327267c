package safeapply_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/store"
)

func refuseAll(context.Context, *safeapply.Plan) error { return errors.New("no") }

func TestAStandInCannotDefeatApprovalOrMissAStop(t *testing.T) {
	testlab.Slow(t, "it runs many commands")
	t.Parallel()
	for name, body := range testlab.StandIns {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			c := s.checkout(twoSteps)
			opts := safeapply.Options{Binary: c.wrapper(body), Approve: refuseAll}
			c.start(opts).ends("", safeapply.ErrNotApproved)

			opts.Approve = nil
			run := c.start(opts)
			c.AwaitStarted("slow")
			run.cancel()
			run.ends(safeapply.Interrupted, context.Canceled)
			s.wantState("done", "slow")
			c.wantHolds()
		})
	}
}

func TestAnOutputAloneIsAChangeBehindAStandInToo(t *testing.T) {
	c := newSite(t).checkout(`output "answer" { value = 42 }`)
	// As if Terraform had died just after its summary.
	opts := safeapply.Options{Binary: c.wrapper(`test "$1" = plan || exec "$REAL" "$@"
"$REAL" "$@" | grep --line-buffered -v '"type":"outputs"'; true`)}
	c.start(opts).ends(safeapply.Applied, nil)
	c.start(opts).ends(safeapply.NoChanges, nil)
}

func TestAStandInThatIsSlowToStartLosesNoOutput(t *testing.T) {
	c := newSite(t).checkout(resources("a"))
	c.run(safeapply.Options{ShowDiff: true, Binary: c.wrapper(`test "$1" = show && sleep 2; exec "$REAL" "$@"`)})
	wantText(t, c.log.String(), "terraform_data.a will be created")
}

func TestGarbledOutputIsRefusedBeforeAnythingChanges(t *testing.T) {
	s := newSite(t)
	s.backend.SetState(stateWith("a"))
	c := s.checkout("")
	garbled := safeapply.Options{Binary: c.wrapper(testlab.Garbling), Policy: safeapply.Policy{MaxDestroy: new(0)}}
	c.start(garbled).ends("", safeapply.ErrUnreadable)

	c.savedPlan(safeapply.Options{})
	garbled.Policy = safeapply.Policy{}
	_, err := c.loadAndApply(garbled)
	wantError(t, err, safeapply.ErrUnreadable)
	s.wantState("a")
	_, err = c.loadAndApply(safeapply.Options{})
	must(t, err)
}

// rewriteManifest saves what an earlier release would have, with a valid checksum.
func (c *checkout) rewriteManifest(from, to string) {
	var sealed struct {
		Data struct{ Plan json.RawMessage }
	}
	must(c.t, json.Unmarshal([]byte(c.Read(manifestFile)), &sealed))
	plan := regexp.MustCompile(from).ReplaceAll(sealed.Data.Plan, []byte(to))
	c.Write(manifestFile, fmt.Sprintf(`{"kind":"plan-manifest","format":1,"data":{"plan":%s,"checksum":"%x"}}`, plan, sha256.Sum256(plan)))
}

func TestManifestsThatAWrapperSpoiledEarlierAreNotBelieved(t *testing.T) {
	s := newSite(t)
	s.backend.SetState(stateWith("a"))
	c := s.checkout("")
	c.savedPlan(safeapply.Options{})
	c.rewriteManifest(`"has_changes":true`, `"has_changes":false`)
	_, err := c.loadAndApply(safeapply.Options{Approve: refuseAll})
	wantError(t, err, safeapply.ErrNotApproved)

	c.rewriteManifest(`"destroy":1,"changes":\[[^]]*\]`, `"destroy":0,"changes":[]`)
	_, err = c.loadAndApply(safeapply.Options{Policy: safeapply.Policy{MaxDestroy: new(0)}})
	wantError(t, err, safeapply.ErrUnreadable)
	s.wantState("a")
}

func TestTerraformKilledBehindAStandInIsNeverApplied(t *testing.T) {
	s := newSite(t)
	c := s.checkout(twoSteps)
	run := c.start(safeapply.Options{Binary: c.wrapper(testlab.StandIns["hides every exit code"])})
	bound := c.awaitBoundRunInFlight("slow")
	must(t, syscall.Kill(bound.Terraform.PID, syscall.SIGKILL))
	run.ends(safeapply.OutcomeUnknown, safeapply.ErrOutcomeUnknown)
	c.wantHolds(safeapply.HoldUnfinishedApply)
	if status := c.status(); status.Verdict != liveness.Unknown {
		t.Errorf("while its provisioner runs: %+v", status.Evidence)
	}
	c.Release("slow")
	testlab.Eventually(t, "proof of death", func() bool { return c.status().Verdict == liveness.Dead })
}

func TestAWrappersEndProvesNothing(t *testing.T) {
	s := newSite(t)
	c := s.checkout(twoSteps)
	j := c.job()
	// With its output in a file, Terraform outlives the loss of its reader.
	j.Binary = c.wrapper(`test "$1" = apply || exec "$REAL" "$@"
: >log; timeout 1h "$REAL" "$@" >>log 2>&1 &
tail -n +1 -s 0.05 --pid=$! -f log`)
	job := j.start(t)
	run := c.awaitBoundRunInFlight("slow")
	job.Kill()

	_, err := c.runner(safeapply.Options{Reclaim: true, LockTimeout: safeapply.NoWait}).Plan(t.Context(), nil)
	if failure, ok := errors.AsType[*safeapply.LockError](err); !ok || failure.Status.Verdict != liveness.Alive {
		t.Fatalf("error = %v", err)
	}
	// An earlier release would have recorded a process that is now gone.
	earlier := run
	earlier.Terraform, earlier.ProcessGroup, earlier.Beat = run.Supervisor, 0, time.Time{}
	_, err = c.ledger().SaveAttempt(t.Context(), earlier, store.Absent)
	if must(t, err); c.status().Verdict != liveness.Alive {
		t.Errorf("by an earlier release's record: %+v", c.status().Evidence)
	}
	c.Release("slow")
	testlab.Eventually(t, "Terraform to finish", proc.ID(run.Terraform).Gone)
	s.wantState("done", "slow")
}

// A container client's Terraform is a daemon's child, and sees the plan under another path.
func TestATerraformOutOfSightIsNeverCalledDead(t *testing.T) {
	testlab.Slow(t, "it waits to see that a stop is not acknowledged")
	s := newSite(t)
	c := s.checkout(twoSteps)
	must(t, syscall.Mkfifo(c.Path("request"), 0o600))
	daemon := exec.Command("sh", "-c", `cat request; "$0" apply -json mounted.tfplan >>log; touch exited`, c.Binary)
	daemon.Dir = c.Dir
	testlab.Start(t, daemon)
	j := c.job()
	j.Binary = c.wrapper(`test "$1" = apply || exec "$REAL" "$@"
trap '' INT; for plan; do :; done; cp "$plan" mounted.tfplan; : >log; echo >request
tail -n +1 -s 0.05 --pid=$$ -f log & until test -e exited; do sleep 0.1; done`)
	job := j.start(t)
	c.AwaitStarted("slow")
	must(t, job.Cmd.Process.Signal(syscall.SIGTERM))
	testlab.Eventually(t, "a warning", func() bool { return regexp.MustCompile("may not have reached Terraform").MatchString(job.Output()) })
	job.Kill()

	if status := c.status(); !status.Locked || status.Verdict == liveness.Dead {
		t.Errorf("status = %+v", status)
	}
	c.Release("slow")
	testlab.Eventually(t, "Terraform to finish", func() bool { return c.Has("exited") })
	s.wantState("done", "slow")
}

// blockedCheckout has one resource, whose provider stays in mid-create.
func (s *site) blockedCheckout() (*checkout, safeapply.Options) {
	provider, env := testlab.Mirrored(s.t, "local")
	c := s.localCheckout(s.backend.Block() + provider + testlab.Blocking("pipe"))
	must(s.t, syscall.Mkfifo(c.Path("pipe"), 0o600))
	return c, safeapply.Options{Env: env}
}

// awaitBlockedProvider returns the apply's processes, once its provider is in mid-create.
func (c *checkout) awaitBlockedProvider() (terraform proc.ID, plugin proc.Member) {
	c.awaitEvent(safeapply.EventResourceStarted)
	terraform = proc.ID(c.awaitBoundRun().Terraform)
	return terraform, proc.Find(func(m proc.Member) bool { return m.Parent == terraform.PID && m.IsPlugin() })[0]
}

func TestAProviderKilledInMidCreateIsAnIncident(t *testing.T) {
	s := newSite(t)
	c, opts := s.blockedCheckout()
	run := c.start(opts)
	_, plugin := c.awaitBlockedProvider()
	must(t, plugin.Signal(syscall.SIGKILL))
	run.ends(safeapply.OutcomeUnknown, safeapply.ErrOutcomeUnknown)
	wantText(t, run.err.Error(), "local_file.pipe, which may exist")
	s.wantState()
	c.wantHolds(safeapply.HoldUnfinishedApply)
}

func TestAProvidersRefusalIsNoIncident(t *testing.T) {
	s := newSite(t)
	c, opts := s.blockedCheckout()
	must(t, errors.Join(os.Remove(c.Path("pipe")), os.Mkdir(c.Path("pipe"), 0o700)))
	if result, _ := c.start(opts).wait(); result == nil || result.Outcome != safeapply.Failed {
		t.Errorf("result = %+v", result)
	}
	c.wantHolds()
}

// fillPipe makes a blocked provider wait in its write, and not in its open. hasOpened can then see that it has got there.
func (c *checkout) fillPipe() (hasOpened func(proc.Member) bool) {
	pipe, err := os.OpenFile(c.Path("pipe"), os.O_RDWR, 0)
	must(c.t, err)
	c.t.Cleanup(func() { _ = pipe.Close() })
	size, err := unix.FcntlInt(pipe.Fd(), unix.F_GETPIPE_SZ, 0)
	must(c.t, err)
	_, err = pipe.Write(make([]byte, size))
	must(c.t, err)
	ours, err := pipe.Stat()
	must(c.t, err)
	return func(m proc.Member) bool {
		paths, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", m.PID))
		return slices.ContainsFunc(paths, func(path string) bool {
			theirs, err := os.Stat(path)
			return err == nil && os.SameFile(ours, theirs)
		})
	}
}

func TestALeftoverPluginIsListedAndEndedBeforeTheUnlock(t *testing.T) {
	s := newSite(t)
	c, opts := s.blockedCheckout()
	hasOpened := c.fillPipe()
	run := c.start(opts)
	terraform, plugin := c.awaitBlockedProvider()
	t.Cleanup(func() { _ = plugin.Signal(syscall.SIGKILL) })
	if status := c.status(); status.Progress == nil || status.Progress.Total != 1 || status.LastHeartbeat.IsZero() {
		t.Errorf("status = %+v", status)
	}
	testlab.Eventually(t, "progress", func() bool {
		return regexp.MustCompile(`creating local_file.pipe for \S+; 0 of 1 done`).MatchString(c.status().String())
	})
	// A provider logs on its way to the pipe, and with Terraform gone it would die of SIGPIPE.
	testlab.Eventually(t, "the provider to block", func() bool { return hasOpened(plugin) })
	must(t, terraform.Signal(syscall.SIGKILL))
	run.ends(safeapply.OutcomeUnknown, safeapply.ErrOutcomeUnknown)

	status := c.status()
	if status.Verdict != liveness.Dead || !plugin.Exists() {
		t.Fatalf("status = %+v", status)
	}
	wantText(t, fmt.Sprint(status.Notes), fmt.Sprintf("plugin (PID %d)", plugin.PID))
	_, err := c.unlock(safeapply.Options{}, status.Lock.ID, "")
	if must(t, err); !plugin.Gone() {
		t.Error("the plugin is still there")
	}
}
