package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tfsafe/tfsafe/internal/proc"
)

const (
	leaderPID    = 100
	terraformPID = 101

	versionLine   = "Terraform 1.15.5\n"
	interruptLine = "Interrupt received.\n"
)

// A fake is a system with one command on it. The test plays that command.
type fake struct {
	t      *testing.T
	began  time.Time
	cancel context.CancelCauseFunc
	// inner and stdout are what terraform-exec was given.
	inner  context.Context
	stdout io.Writer
	exit   chan error
	ended  chan struct{}
	end    End
	err    error

	ready, stopping atomic.Bool

	mu        sync.Mutex
	leader    proc.ID
	terraform []proc.Member
	lines     []string
	// events are what Run did, each with its time.
	events []string
}

// begin starts a Run, whose leader has yet to appear.
func begin(t *testing.T, spec Spec) *fake {
	ctx, cancel := context.WithCancelCause(t.Context())
	f := &fake{t: t, began: time.Now(), cancel: cancel, exit: make(chan error, 1), ended: make(chan struct{})}
	spec.Ready = f.ready.Load
	spec.Stopping = f.stopping.Load
	spec.Identified = func(m proc.Member) { f.note("identified %d", m.PID) }
	spec.Warn = func(string, ...any) { f.note("warned") }
	go func() {
		defer close(f.ended)
		f.end, f.err = runOn(ctx, f, spec, f.hear, f.hear, func(ctx context.Context, stdout, _ io.Writer) error {
			f.inner = ctx
			f.stdout = stdout
			return <-f.exit
		})
	}()
	synctest.Wait()
	return f
}

func apply(direct bool) Spec { return Spec{Command: "apply", Token: "plan", Direct: direct} }

func (f *fake) hear(line []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lines = append(f.lines, string(line))
	f.ready.CompareAndSwap(false, string(line) == versionLine)
	f.stopping.CompareAndSwap(false, string(line) == interruptLine)
}

func (f *fake) note(format string, args ...any) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.events = append(f.events, fmt.Sprintf(format, args...)+" at "+time.Since(f.began).String())
}

// running sets which processes there are. A leader of 0 is none.
func (f *fake) running(leader int, terraform ...int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.leader = proc.ID{PID: leader}
	f.terraform = nil
	for _, pid := range terraform {
		f.terraform = append(f.terraform, proc.Member{ID: proc.ID{PID: pid}, Group: leaderPID})
	}
}

func (f *fake) print(line string) {
	if _, err := io.WriteString(f.stdout, line); err != nil {
		f.t.Errorf("printing %q: %v", line, err)
	}
	synctest.Wait()
}

// pass lets time pass, and Run finish what is due by then.
func (*fake) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (f *fake) stop(cause error) {
	f.cancel(cause)
	synctest.Wait()
}

// finish ends the command, and checks all that Run did.
func (f *fake) finish(want End, events ...string) {
	f.t.Helper()
	failure := errors.New("exit status 1")
	f.exit <- failure
	<-f.ended
	if f.end != want || !errors.Is(f.err, failure) {
		f.t.Errorf("Run returned %+v, %v; want %+v, and the command's error", f.end, f.err, want)
	}
	if !slices.Equal(f.events, events) {
		f.t.Errorf("\n got %s\nwant %s", strings.Join(f.events, ", "), strings.Join(events, ", "))
	}
}

func (f *fake) findLeader() (proc.ID, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.leader, f.leader.PID != 0
}

func (f *fake) findTerraform() []proc.Member {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.terraform
}

func (f *fake) exists(id proc.ID) bool {
	leader, found := f.findLeader()
	return found && id == leader || slices.ContainsFunc(f.findTerraform(), func(m proc.Member) bool { return m.ID == id })
}

func (f *fake) interrupt(id proc.ID) { f.note("interrupted %d", id.PID) }

func (f *fake) interruptBehind(leader proc.ID) { f.note("interrupted behind %d", leader.PID) }

func (f *fake) kill(leader proc.ID, _ proc.Member) bool {
	f.note("killed %d", leader.PID)
	return leader.PID != 0
}

func (f *fake) releasePipes(proc.ID) { f.note("released the pipes") }

func (*fake) shareTerminal(proc.ID, proc.Member, bool) {}

func (*fake) takeTerminalBack() {}

// working returns a command whose Terraform is the leader, and has started work.
func working(t *testing.T, killAfter time.Duration) *fake {
	spec := apply(true)
	spec.KillAfter = killAfter
	f := begin(t, spec)
	f.running(leaderPID)
	f.print(versionLine)
	return f
}

func TestACommandThatIsNotCancelledIsLeftAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := working(t, time.Second)
		f.pass(time.Minute)
		f.finish(End{}, "identified 100 at 0s")
	})
}

func TestTerraformGetsOneInterruptHoweverLongItTakes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := working(t, 0)
		f.stop(nil)
		f.pass(5 * time.Minute)
		f.finish(End{Interrupted: true}, "identified 100 at 0s", "interrupted 100 at 300ms")
	})
}

func TestASignalThatReachedTerraformIsNotRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := working(t, 0)
		f.stop(nil)
		f.pass(250 * time.Millisecond)
		f.print(interruptLine)
		f.pass(time.Minute)
		f.finish(End{Interrupted: true}, "identified 100 at 0s")
	})
}

func TestAWithdrawalInterruptsWithoutAPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := working(t, 0)
		f.stop(ErrWithdrawn)
		f.finish(End{Interrupted: true}, "identified 100 at 0s", "interrupted 100 at 0s")
	})
}

func TestKillAfterCountsFromTheInterrupt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := working(t, 10*time.Second)
		f.pass(time.Minute)
		f.stop(nil)
		f.pass(time.Minute)
		f.finish(End{Interrupted: true, Killed: true}, "identified 100 at 0s", "interrupted 100 at 1m0.3s", "killed 100 at 1m10.35s")
	})
}

func TestACancellationDuringStartUpWaitsUntilTerraformIsReady(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := begin(t, apply(true))
		f.stop(nil)
		f.pass(500 * time.Millisecond)
		if f.inner.Err() != nil {
			t.Error("terraform-exec saw the cancellation, and would abandon the process")
		}
		f.running(leaderPID)
		f.print("A warning about the CLI configuration\n")
		f.pass(510 * time.Millisecond)
		f.print(versionLine)
		f.finish(End{Interrupted: true}, "identified 100 at 550ms", "interrupted 100 at 1.01s")
	})
}

func TestACommandThatPrintsNothingIsInterruptedInTheEnd(t *testing.T) {
	for name, c := range map[string]struct {
		spec Spec
		want []string
	}{
		"Terraform":       {apply(true), []string{"identified 100 at 0s", "interrupted 100 at 2.05s"}},
		"a slow wrapper":  {apply(false), []string{"interrupted behind 100 at 10.05s"}},
		"another command": {Spec{Direct: true}, []string{"interrupted behind 100 at 2.05s"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := begin(t, c.spec)
				f.running(leaderPID)
				f.stop(nil)
				f.pass(12 * time.Second)
				f.finish(End{Interrupted: true}, c.want...)
			})
		})
	}
}

func TestBehindAWrapperTerraformItselfIsInterrupted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := begin(t, apply(false))
		f.running(leaderPID, terraformPID+1, terraformPID) // it has just forked
		f.print(versionLine)
		f.stop(nil)
		f.pass(time.Minute)
		f.finish(End{Interrupted: true}, "identified 101 at 0s", "interrupted 101 at 300ms")
	})
}

func TestAWrapperThatHidesTerraform(t *testing.T) {
	for _, acknowledges := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			f := begin(t, apply(false))
			f.running(leaderPID)
			f.print(versionLine)
			f.stop(nil)
			f.pass(time.Second)
			want := []string{"interrupted behind 100 at 300ms"}
			if acknowledges {
				f.print(interruptLine)
			} else {
				want = append(want, "warned at 5.35s")
			}
			f.pass(time.Minute)
			f.finish(End{Interrupted: true}, want...)
		})
	}
}

func TestWhereNoProcessCanBeSeenTerraformExecInterrupts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := begin(t, apply(true))
		f.print(versionLine)
		f.stop(nil)
		f.pass(time.Second)
		f.finish(End{Interrupted: true, Abandoned: runtime.GOOS != "windows"})
	})
}

func TestABystanderThatHoldsThePipesDoesNotHoldUpTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := begin(t, apply(false))
		f.running(leaderPID, terraformPID)
		f.print(versionLine)
		f.running(0, terraformPID) // the wrapper's end is not Terraform's
		f.pass(time.Minute)
		f.running(0)
		f.pass(400 * time.Millisecond)
		f.print("The last of a filter's output\n")
		f.pass(100 * time.Millisecond)
		if _, err := io.WriteString(f.stdout, lastLine); err == nil {
			t.Error("the last line was accepted, so terraform-exec would read on")
		}
		f.finish(End{}, "identified 101 at 0s", "released the pipes at 1m0.5s")
		if want := []string{versionLine, "The last of a filter's output\n"}; !slices.Equal(f.lines, want) {
			t.Errorf("the caller heard %q", f.lines)
		}
	})
}
