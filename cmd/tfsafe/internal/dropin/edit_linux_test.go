package dropin

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/creack/pty"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/ledger/queue"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/testlab/httpbackend"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/safeapply"
)

func TestAFreezeStopsEveryWrite(t *testing.T) {
	l := newLab(t, oneResource)
	l.Terraform("apply", "-auto-approve")
	before := l.backend.State()
	l.Write("pulled", string(before))
	hold := l.freeze(safeapply.Options{})
	for _, line := range []string{
		"apply -auto-approve", "destroy -auto-approve", "refresh", "import terraform_data.b x", "taint terraform_data.a", "untaint terraform_data.a",
		"state mv terraform_data.a terraform_data.b", "state rm terraform_data.a", "state push -force pulled", "state replace-provider -auto-approve a/b c/d",
	} {
		wantText(t, l.tf(1, strings.Fields(line)...).stderr, "the freeze", hold)
	}
	if !bytes.Equal(l.backend.State(), before) {
		t.Error("the state changed")
	}
	wantText(t, l.tf(0, "state", "rm", "-dry-run", "terraform_data.a").stdout, "Would remove")
	wantText(t, l.tf(0, "plan").stdout, "No changes.")
}

// audited returns the trail, and the copies of state that it points to.
func (l *lab) audited(opts safeapply.Options) (trail, copies string) {
	l.t.Helper()
	r := l.runner(opts)
	entries, err := r.Audit(l.t.Context())
	must(l.t, err)
	for _, e := range entries {
		trail += fmt.Sprintln(e.Action, e.Detail)
		if _, key, found := strings.Cut(e.Detail, " is at "); found {
			key, _, _ = strings.Cut(key, ";")
			data, _, err := l.records().Get(l.t.Context(), key)
			must(l.t, err)
			var stored struct{ Data ledger.Snapshot }
			must(l.t, json.Unmarshal(data, &stored))
			copies += string(stored.Data.Data)
		}
	}
	return trail, copies
}

func TestEachWriteRunsAsTypedAndIsAudited(t *testing.T) {
	testlab.Slow(t, "it runs many commands")
	l := newLab(t, oneResource)
	l = l.with("TFSAFE_DESPITE_HOLD=" + l.freeze(safeapply.Options{}))
	for _, step := range [][2]string{
		{"import -var v=x terraform_data.a secret-id", "Import successful"},
		{"taint terraform_data.a", "marked as tainted"},
		{"untaint terraform_data.a", "successfully untainted"},
		{"refresh -no-color", "Refreshing state"},
		{"state mv terraform_data.a terraform_data.b", "Successfully moved"},
		{"state rm terraform_data.b", "Successfully removed"},
	} {
		wantText(t, l.tf(0, strings.Fields(step[0])...).stdout, step[1])
	}
	got := l.tf(1, "state", "rm", "terraform_data.b")
	if strings.Count(got.stderr, "Invalid target address") != 1 {
		t.Errorf("stderr = %s", got.stderr)
	}
	trail, copies := l.audited(safeapply.Options{})
	wantText(t, trail, "write import terraform_data.a (run", "write state rm terraform_data.b", "write_result applied", "write_result failed", "despite hold")
	wantNoText(t, trail, "secret-id")
	wantText(t, copies, `"b"`)

	l.answering(strings.Replace(string(l.backend.State()), "hidden", "pushed", 1), 0, "state", "push", "-force", "-")
	wantText(t, string(l.backend.State()), "pushed")
}

func TestAWriteEndsAlthoughItsWrapperLeavesAHelper(t *testing.T) {
	l := newLab(t, oneResource)
	l.Terraform("apply", "-auto-approve")
	l = l.with("TFSAFE_BINARY=" + testlab.StandIn(t, testlab.StandIns["leaves a tunnel open"]))
	wantText(t, l.tf(0, "taint", "terraform_data.a").stdout, "marked as tainted")
}

func TestAWriteThatIsKilledLeavesAHold(t *testing.T) {
	testlab.Once(t, "it is about the run record")
	l := newLab(t, oneResource)
	l.Terraform("apply", "-auto-approve")
	writing, killed := make(chan struct{}), make(chan struct{})
	reached := sync.OnceFunc(func() { close(writing) })
	l.backend.Intercept(func(method string, _ []byte) int {
		if method == http.MethodPost {
			reached()
			<-killed
		}
		return 0
	})
	p := testlab.Start(t, l.command(l.dropIn, "state", "rm", "terraform_data.a"))
	testlab.Eventually(t, "the write", func() bool {
		select {
		case <-writing:
			return true
		default:
			return false
		}
	})
	p.Kill()
	close(killed)
	l.backend.SetLock(nil) // as a bare force-unlock would
	wantText(t, l.tf(1, "apply", "-auto-approve").stderr, "never reported that its work was saved")
}

func TestDeletingAWorkspaceMindsThatWorkspacesHolds(t *testing.T) {
	testlab.Slow(t, "it runs many commands")
	l := newLocalLab(t, oneResource)
	l.tf(0, "workspace", "new", "blue")
	l.tf(0, "apply", "-auto-approve", "-var=v=in-blue")
	l.tf(0, "workspace", "select", "default")
	blue := safeapply.Options{Workspace: "blue"}
	hold := l.freeze(blue)
	wantText(t, l.tf(1, "workspace", "delete", "-force", "blue").stderr, "the freeze")
	l.with("TFSAFE_DESPITE_HOLD="+hold).tf(0, "workspace", "delete", "-force", "blue")
	if _, copies := l.audited(blue); !strings.Contains(copies, "in-blue") || l.Has("terraform.tfstate.d/blue") {
		t.Errorf("copies = %s", copies)
	}
	l.tf(1, "workspace", "delete", "never-there")
}

func TestAMigrationMindsBothEnds(t *testing.T) {
	testlab.Slow(t, "it runs many commands")
	l := newLocalLab(t, oneResource)
	l.Terraform("apply", "-auto-approve")
	first, second := testlab.HTTPBackend(t), testlab.HTTPBackend(t)
	local := safeapply.Options{Backend: "local", BackendConfig: map[string]string{"path": l.Path(stateFile)}}

	// Terraform offers this one unasked. At a terminal, it must get to read the answer.
	l.Write("backend.tf", first.Block())
	hold := l.freeze(local)
	wantText(t, l.tf(1, "init").stderr, "the freeze")
	cmd := l.with("TFSAFE_DESPITE_HOLD="+hold).command(l.dropIn, "init")
	terminal, err := pty.Start(cmd)
	must(t, err)
	defer terminal.Close()
	_, err = terminal.WriteString("yes\n")
	must(t, err)
	var screen bytes.Buffer
	_, _ = screen.ReadFrom(terminal) // it ends with an error when the command does
	if err := cmd.Wait(); err != nil || first.State() == nil {
		t.Fatalf("%v: %s", err, &screen)
	}

	l.Write("backend.tf", second.Block())
	from, to := l.freeze(stateOf(first)), l.freeze(stateOf(second))
	wantText(t, l.tf(1, "init", "-force-copy").stderr, "would copy over", to)
	wantText(t, l.with("TFSAFE_DESPITE_HOLD="+to).tf(1, "init", "-force-copy").stderr, from)
	if second.State() != nil {
		t.Fatal("it was copied")
	}
	l.with("TFSAFE_DESPITE_HOLD="+from+","+to).tf(0, "init", "-force-copy")
	wantText(t, string(second.State()), "terraform_data")
	for _, source := range []safeapply.Options{local, stateOf(first)} {
		trail, copies := l.audited(source)
		wantText(t, trail+copies, "write init", "terraform_data")
	}

	// A fresh checkout has nothing to migrate, and needs its init in order to plan.
	must(t, os.RemoveAll(filepath.Join(l.Dir, ".terraform")))
	l.tf(0, "init", "-force-copy")
}

func TestAQueuedWriteStaysInItsWorkspace(t *testing.T) {
	testlab.Slow(t, "it runs many commands")
	l := newLocalLab(t, oneResource)
	for _, workspace := range []string{"prod", "dev"} {
		l.Terraform("workspace", "new", workspace)
		l.Terraform("apply", "-auto-approve")
	}
	state, err := l.runner(safeapply.Options{}).State(t.Context())
	must(t, err)
	ahead, err := queue.New(l.records(), state).Join(t.Context(), "", "")
	must(t, err)
	p := testlab.Start(t, l.command(l.dropIn, "state", "rm", "terraform_data.a"))
	testlab.Eventually(t, "it to queue", func() bool { return strings.Contains(p.Output(), "Queued") })
	l.Terraform("workspace", "select", "prod")
	must(t, ahead.Leave(t.Context()))
	if code := p.Wait(t); code != 0 {
		t.Fatalf("it exited %d: %s", code, p.Output())
	}
	wantText(t, l.Read("terraform.tfstate.d/prod/terraform.tfstate"), "terraform_data")
	wantNoText(t, l.Read("terraform.tfstate.d/dev/terraform.tfstate"), "terraform_data")
}

// migrating returns a lab whose configuration names another backend, which has a state of its own.
func migrating(t *testing.T) (*lab, *httpbackend.Server) {
	testlab.Slow(t, "it runs many commands")
	l := newLab(t, oneResource)
	l.Terraform("apply", "-auto-approve")
	destination := testlab.HTTPBackend(t)
	destination.SetState(bytes.ReplaceAll(l.backend.State(), []byte("first"), []byte("only-in-the-destination")))
	l.Write("backend.tf", destination.Block())
	return l, destination
}

func TestAMigrationKeepsTheStateThatItCopiesOver(t *testing.T) {
	l, destination := migrating(t)
	l.tf(0, "init", "-force-copy")
	wantNoText(t, string(destination.State()), "only-in-the-destination")
	_, copies := l.audited(stateOf(destination))
	wantText(t, copies, "only-in-the-destination")
}

func TestAMigrationThatLeavesALockSaysSoAndIsTiedToIt(t *testing.T) {
	for name, atSource := range map[string]bool{"source": true, "destination": false} {
		t.Run(name, func(t *testing.T) {
			l, stuck := migrating(t)
			if atSource {
				stuck = l.backend
			}
			state, err := l.runner(stateOf(stuck)).State(t.Context())
			must(t, err)
			// Terraform's process is found by polling, so it is kept at its unlock until the record names it.
			isRecorded := func() bool {
				open, err := ledger.New(l.records(), state).OpenAttempts(t.Context())
				return err == nil && len(open) == 1 && proc.ID(open[0].Terraform).Exists()
			}
			var unlocking atomic.Bool
			recorded, resume := context.WithCancel(t.Context())
			defer resume()
			stuck.Intercept(func(method string, body []byte) int {
				if method == "UNLOCK" && bytes.Contains(body, []byte("migration")) {
					unlocking.Store(true)
					<-recorded.Done()
					return http.StatusForbidden
				}
				return 0
			})
			var stderr testlab.Buffer
			cmd := l.command(l.dropIn, "init", "-force-copy")
			cmd.Stderr = &stderr
			p := testlab.Start(t, cmd)
			testlab.Eventually(t, "its process to be recorded", func() bool { return p.Exited() || unlocking.Load() && isRecorded() })
			resume()
			if code := p.Wait(t); code != 1 {
				t.Fatalf("it exited %d:\n%s%s", code, p.Output(), &stderr)
			}
			wantText(t, stderr.String(), "was not released")
			// Another test's init may look like its holder for a moment.
			testlab.Eventually(t, "the proof that its holder has ended", func() bool {
				status, err := l.runner(stateOf(stuck)).Status(t.Context())
				return err == nil && status.Run != nil && status.Verdict == liveness.Dead
			})
		})
	}
}

// A migration has both locks while it asks its question, which may be for long.
func TestAMigrationThatIsUnlockedAtItsQuestionPlacesAHold(t *testing.T) {
	l, destination := migrating(t)
	cmd := l.command(l.dropIn, "init", "-migrate-state")
	answer, err := cmd.StdinPipe()
	must(t, err)
	p := testlab.Start(t, cmd)
	onCall := l.runner(stateOf(destination))
	state, err := onCall.State(t.Context())
	must(t, err)
	testlab.Eventually(t, "its lock to be recorded", func() bool {
		open, err := ledger.New(l.records(), state).OpenAttempts(t.Context())
		return err == nil && len(open) == 1 && open[0].LockID != "" && strings.Contains(p.Output(), "Enter a value")
	})
	destination.SetLock(nil)
	destination.SetState(bytes.ReplaceAll(destination.State(), []byte("only-in"), []byte("written-to")))
	var inspections atomic.Int32
	destination.Intercept(func(method string, _ []byte) int {
		if method == "LOCK" {
			inspections.Add(1)
		}
		return 0
	})
	testlab.Eventually(t, "it to find the lock gone", func() bool { return inspections.Load() > 1 })
	_, err = answer.Write([]byte("yes\n"))
	must(t, err)
	if p.Wait(t) == 0 {
		t.Errorf("it reported success: %s", p.Output())
	}
	if status, err := onCall.Status(t.Context()); err != nil || len(status.Holds) != 1 || status.Holds[0].Cause != safeapply.HoldLockLost {
		t.Errorf("got %+v, %v", status, err)
	}
}

func TestAMigrationCarriesWhatIsDeployedAndHoldsItsSource(t *testing.T) {
	testlab.Slow(t, "it runs many commands")
	l := newLab(t, oneResource)
	const commit = "5f2c0a9e41d75f2c0a9e41d75f2c0a9e41d75f2c"
	_, err := l.runner(safeapply.Options{}).Run(t.Context(), &safeapply.PlanOptions{Commit: commit})
	must(t, err)
	destination := testlab.HTTPBackend(t)
	l.Write("backend.tf", destination.Block())
	l.tf(0, "init", "-force-copy")

	status, err := l.runner(stateOf(destination)).Status(t.Context())
	if err != nil || status.Deployed == nil || status.Deployed.Commit != commit || len(status.Holds) > 0 {
		t.Errorf("the destination is %+v, %v", status, err)
	}
	status, err = l.runner(stateOf(l.backend)).Status(t.Context())
	if err != nil || len(status.Holds) != 1 || !strings.Contains(status.Holds[0].Reason, "migrated to") {
		t.Errorf("the source is %+v, %v", status, err)
	}
}

func TestAWorkspaceIsFilledByAGuardedWrite(t *testing.T) {
	l := newLocalLab(t, oneResource)
	l.Terraform("apply", "-auto-approve")
	l.freeze(safeapply.Options{Workspace: "held"})
	wantText(t, l.tf(1, "workspace", "new", "-state="+stateFile, "held").stderr, "the freeze")
	wantText(t, l.tf(0, "workspace", "new", "-state="+stateFile, "free").stdout, "Created and switched")
	wantText(t, l.Read("terraform.tfstate.d/free/terraform.tfstate"), "terraform_data")
	if l.Has("terraform.tfstate.d/held/terraform.tfstate") {
		t.Error("the held workspace was written")
	}
}
