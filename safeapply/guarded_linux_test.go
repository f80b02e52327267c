package safeapply_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/terraform-exec/tfexec"

	"github.com/tfsafe/tfsafe/changelock"
	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/safeapply"
)

func moveAToB(ctx context.Context, tf *tfexec.Terraform) error {
	return tf.StateMv(ctx, "terraform_data.a", "terraform_data.b")
}

func (c *checkout) guard(opts safeapply.Options, write func(context.Context, *tfexec.Terraform) error, despite ...string) (*safeapply.GuardResult, error) {
	return c.runner(opts).Guard(c.t.Context(), safeapply.GuardRequest{What: "state mv", By: "dana", DespiteHolds: despite}, write)
}

func (c *checkout) guardEnds(write func(context.Context, *tfexec.Terraform) error, outcome safeapply.Outcome, wantErr error) {
	c.t.Helper()
	result, err := c.guard(safeapply.Options{}, write)
	if result == nil || result.Outcome != outcome || !errors.Is(err, wantErr) {
		c.t.Fatalf("got %+v, %v; want %s, %v", result, err, outcome, wantErr)
	}
}

func TestAGuardedWriteRespectsHoldsKeepsACopyAndIsAudited(t *testing.T) {
	s := newSite(t)
	c := s.checkout(resources("a"))
	c.run(safeapply.Options{})
	var holds []string
	for range 2 {
		hold, err := c.plain().SetHold(t.Context(), safeapply.HoldRequest{By: "ops", Reason: "freeze", For: time.Hour})
		must(t, err)
		holds = append(holds, hold.ID)
	}
	result, err := c.guard(safeapply.Options{}, moveAToB, holds[0])
	if wantError(t, err, safeapply.ErrOnHold); result != nil {
		t.Errorf("result = %+v", result)
	}
	wantText(t, err.Error(), holds[1])
	s.wantState("a")

	result, err = c.guard(safeapply.Options{}, moveAToB, holds...)
	must(t, err)
	s.wantState("b")
	c.wantHolds(safeapply.HoldManual, safeapply.HoldManual)
	copies, err := c.ledger().Snapshots(t.Context(), result.RunID)
	if must(t, err); result.Outcome != safeapply.Applied || len(copies) != 1 || fmt.Sprint(namesIn(t, copies[0].Data)) != "[a]" {
		t.Fatalf("result = %+v, with %d copies", result, len(copies))
	}
	trail, err := c.plain().Audit(t.Context())
	must(t, err)
	decision, end := trail[len(trail)-2], trail[len(trail)-1]
	wantText(t, decision.Action+" "+decision.By+" "+decision.Detail, "write dana state mv", result.StateCopy, "despite hold "+holds[0])
	if end.Decision != decision.ID || end.Detail != "applied" {
		t.Errorf("last entry = %+v", end)
	}
}

func TestAGuardedWriteThatWaitsForItsOwnLockSaysSo(t *testing.T) {
	testlab.Slow(t, "the warning comes after 15 seconds")
	s := newSite(t)
	c := s.checkout(resources("a"))
	c.run(safeapply.Options{})
	s.loseLockReplies()
	write := background(t, func(ctx context.Context) (*safeapply.Result, error) {
		_, err := c.plain().Guard(ctx, safeapply.GuardRequest{What: "state mv", By: "on-call"}, moveAToB)
		return nil, err
	})
	c.awaitOutput("it is waiting for itself")
	must(t, syscall.Kill(c.awaitBoundRun().Terraform.PID, syscall.SIGKILL))
	write.ends("", safeapply.ErrOutcomeUnknown)
	if got := fmt.Sprint(namesIn(t, s.backend.State())); got != "[a]" {
		t.Errorf("the state has %s", got)
	}
}

func TestAGuardedWriteAndAnApplyTakeTurns(t *testing.T) {
	testlab.Once(t, "it is about the queue")
	s := newSite(t)
	c, other := s.checkout(resources("a")), s.checkout(resources("b"))
	c.run(safeapply.Options{})
	var run *call
	c.guardEnds(func(ctx context.Context, tf *tfexec.Terraform) error {
		run = other.start(safeapply.Options{})
		other.awaitEvent(safeapply.EventQueued)
		return moveAToB(ctx, tf)
	}, safeapply.Applied, nil)
	run.ends(safeapply.NoChanges, nil)
}

func TestAGuardedWriteMeetsAnyChangeLock(t *testing.T) {
	testlab.Once(t, "it is about the store")
	c := newSite(t).checkout(resources("a"))
	opts := safeapply.Options{Change: "pr-1", ChangeLocks: changelock.Options{Scope: changelock.ScopeResource}}
	c.run(opts)
	opts.Change = "pr-2"
	_, err := c.guard(opts, moveAToB)
	wantError(t, err, changelock.ErrHeld)
}

func TestAGuardedWriteHasTheRunnersWorkspaceAndVariables(t *testing.T) {
	testlab.Slow(t, "it runs many commands")
	c := newSite(t).localCheckout("variable \"needed\" {}\n" + resources("a"))
	opts := safeapply.Options{Workspace: "blue", Vars: map[string]string{"needed": "x"}}
	result, err := c.guard(opts, func(ctx context.Context, tf *tfexec.Terraform) error {
		return tf.Import(ctx, "terraform_data.a", "adopted")
	})
	if must(t, err); result.StateCopy != "" || c.Has("terraform.tfstate") {
		t.Errorf("there was no state, and should be none in the default workspace: %+v", result)
	}
	wantText(t, c.Read("terraform.tfstate.d/blue/terraform.tfstate"), "adopted")
}

func TestAGuardedWriteThatGoesWrongIsNeverClean(t *testing.T) {
	testlab.Slow(t, "it runs many commands")
	t.Parallel()
	prepare := func(t *testing.T) (*site, *checkout) {
		s := newSite(t)
		c := s.checkout(resources("a"))
		c.run(safeapply.Options{})
		return s, c
	}
	killWhileWriting := func(s *site, c *checkout) {
		s.backend.Intercept(func(method string, _ []byte) int {
			if method != http.MethodPost {
				return 0
			}
			for _, m := range proc.Find(func(m proc.Member) bool { return m.Parent == os.Getpid() && m.HasEnv("TFSAFE_COMMAND_DIR="+c.Dir) }) {
				_ = m.Signal(syscall.SIGKILL)
			}
			return http.StatusInternalServerError
		})
	}
	t.Run("an ordinary failure holds nothing", func(t *testing.T) {
		_, c := prepare(t)
		var failure error
		result, err := c.guard(safeapply.Options{}, func(ctx context.Context, tf *tfexec.Terraform) error {
			failure = tf.StateRm(ctx, "terraform_data.missing")
			return failure
		})
		if failure == nil || !errors.Is(err, failure) || result.Outcome != safeapply.Failed {
			t.Errorf("got %+v, %v", result, err)
		}
		c.wantHolds()
	})
	t.Run("killed", func(t *testing.T) {
		s, c := prepare(t)
		killWhileWriting(s, c)
		c.guardEnds(func(ctx context.Context, tf *tfexec.Terraform) error {
			return errors.New("moving: " + moveAToB(ctx, tf).Error())
		}, safeapply.OutcomeUnknown, safeapply.ErrOutcomeUnknown)
		c.wantHolds(safeapply.HoldUnfinishedApply)
	})
	t.Run("killed, and the error dropped", func(t *testing.T) {
		s, c := prepare(t)
		killWhileWriting(s, c)
		c.guardEnds(func(ctx context.Context, tf *tfexec.Terraform) error {
			_ = moveAToB(ctx, tf)
			return nil
		}, safeapply.AppliedUnlockFailed, safeapply.ErrUnlockFailed)
	})
	t.Run("lock taken away, and stderr sent elsewhere", func(t *testing.T) {
		s, c := prepare(t)
		s.backend.Intercept(func(method string, _ []byte) int {
			if method == http.MethodPost {
				s.backend.SetLock(foreignLock("theirs", 0))
			}
			return 0
		})
		var stderr testlab.Buffer
		c.guardEnds(func(ctx context.Context, tf *tfexec.Terraform) error {
			tf.SetStderr(&stderr)
			return moveAToB(ctx, tf)
		}, safeapply.LockLost, safeapply.ErrLockLost)
		wantText(t, stderr.String(), "Error releasing the state lock")
		c.wantHolds(safeapply.HoldLockLost)
	})
	t.Run("a push that does not ask for the lock", func(t *testing.T) {
		s, c := prepare(t)
		c.Write("pulled", regexp.MustCompile(`"name": ?"a"`).ReplaceAllString(string(s.backend.State()), `"name":"b"`))
		s.backend.Intercept(func(method string, _ []byte) int {
			if method == http.MethodPost && s.backend.LockID() == "" {
				t.Error("it wrote without the lock")
			}
			return 0
		})
		c.guardEnds(func(ctx context.Context, tf *tfexec.Terraform) error {
			return tf.StatePush(ctx, c.Path("pulled"), tfexec.Force(true))
		}, safeapply.Applied, nil)
		s.wantState("b")
	})
	t.Run("panicked", func(t *testing.T) {
		_, c := prepare(t)
		func() {
			defer func() { wantText(t, fmt.Sprint(recover()), "oops") }()
			_, _ = c.guard(safeapply.Options{}, func(context.Context, *tfexec.Terraform) error { panic("oops") })
		}()
		c.wantHolds(safeapply.HoldUnfinishedApply)
	})
	t.Run("no copy can be kept", func(t *testing.T) {
		s, c := prepare(t)
		s.store.Tap = func(_ context.Context, method, key string) error {
			if method == "Put" && strings.HasPrefix(key, "secrets/") {
				return os.ErrPermission
			}
			return nil
		}
		r := c.plain()
		safeapply.SetStorePatience(r, 0)
		if result, err := r.Guard(t.Context(), safeapply.GuardRequest{What: "state mv"}, moveAToB); result != nil || !errors.Is(err, os.ErrPermission) {
			t.Errorf("got %+v, %v", result, err)
		}
		s.wantState("a")
		c.wantHolds()
	})
}

func TestAGuardedWriteStoresNoDecryptedState(t *testing.T) {
	skipOn(t, "only OpenTofu encrypts", "terraform", "terraform-1.9", "terraform-1.5")
	c := newSite(t).checkout(resources("a") + `
terraform {
  encryption {
    key_provider "pbkdf2" "k" {
      passphrase = "a passphrase for the test"
      iterations = 200000
    }
    method "aes_gcm" "m" { keys = key_provider.pbkdf2.k }
    state { method = method.aes_gcm.m }
  }
}`)
	c.run(safeapply.Options{})
	result, err := c.guard(safeapply.Options{}, moveAToB)
	must(t, err)
	if copies, err := c.ledger().Snapshots(t.Context(), result.RunID); len(copies) > 0 || result.StateCopy != "" || err != nil {
		t.Errorf("%d copies were kept; %v", len(copies), err)
	}
	wantText(t, c.log.String(), "No copy of the state is kept")
}
