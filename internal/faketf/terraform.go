package faketf

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
	"github.com/tfsafe/tfsafe/statelock"
)

// Address is the one resource that an apply creates.
const Address = "terraform_data.a"

// An End is how a command goes on after its work.
type End int

// The ends.
const (
	// Finish saves the state and unlocks.
	Finish End = iota
	// Die is a kill -9, which does neither.
	Die
	// FailToUnlock saves the state, and is refused the unlock.
	FailToUnlock
)

// A Terraform runs each command under the lock of its backend.
type Terraform struct {
	Backend   *Backend
	Directory string
	// Starting, if set, is called before each try for the lock, and Work with the lock held.
	Starting func()
	Work     func() End
	// Commands counts those that were started.
	Commands int
}

// Dir returns Directory.
func (t *Terraform) Dir() string { return t.Directory }

// IsDirect is true.
func (*Terraform) IsDirect() bool { return true }

// MayEncryptState is false.
func (*Terraform) MayEncryptState() bool { return false }

// Pull returns a state that has only a lineage and a serial.
func (t *Terraform) Pull(context.Context, statelock.State) ([]byte, error) {
	return fmt.Appendf(nil, `{"version":4,"lineage":"fake","serial":%d}`, t.Backend.Serial()), nil
}

// Plan plans to create [Address].
func (t *Terraform) Plan(_ context.Context, _ tfcli.PlanArgs, w tfcli.Watcher) (tfcli.Exit, error) {
	end, failure := t.stream(statelock.OperationPlan, w, func() {
		say(w, `"type":"change_summary","changes":{"add":1,"operation":"plan"}`)
	})
	return exit(w, end, failure, 2), nil
}

// Apply creates [Address].
func (t *Terraform) Apply(_ context.Context, _ tfcli.ApplyArgs, w tfcli.Watcher) (tfcli.Exit, error) {
	end, failure := t.stream(statelock.OperationApply, w, func() {
		say(w, `"type":"apply_complete","hook":`+subject)
		t.Backend.Write()
	})
	if end != Die && failure == "" {
		say(w, `"type":"change_summary","changes":{"add":1,"operation":"apply"}`)
	}
	return exit(w, end, failure, 0), nil
}

// Edit is a `state rm`. It does not call args.Do.
func (t *Terraform) Edit(context.Context, tfcli.EditArgs, tfcli.Watcher) (edit tfcli.EditExit, _ error) {
	end, failure := t.locked("state-rm", func() {}, t.Backend.Write)
	if end == Die {
		return tfcli.EditExit{Err: errors.New("signal: killed"), Abrupt: "signal: killed"}, nil
	}
	if d := statelock.Diagnose(failure); d.Found {
		edit.LockFailures = append(edit.LockFailures, d)
		if !d.Releasing {
			edit.Err = errors.New("exit status 1")
		}
	}
	return edit, nil
}

const subject = `{"resource":{"addr":"` + Address + `"},"action":"create"}`

func (t *Terraform) stream(operation statelock.Operation, w tfcli.Watcher, complete func()) (End, string) {
	say(w, versionFields)
	begin := func() {
		say(w, `"type":"planned_change","change":`+subject)
		if operation == statelock.OperationApply {
			say(w, `"type":"apply_start","hook":`+subject)
		}
	}
	return t.locked(operation, begin, complete)
}

// locked returns Terraform's error about the lock, if there is one.
func (t *Terraform) locked(operation statelock.Operation, begin, complete func()) (end End, failure string) {
	t.Commands++
	time.Sleep(50 * time.Millisecond)
	if t.Starting != nil {
		t.Starting()
	}
	work := func() End {
		begin()
		if t.Work == nil {
			return Finish
		}
		return t.Work()
	}
	return t.Backend.locked(operation, work, complete)
}

// locked calls work with the lock held, and then complete, unless it dies.
func (b *Backend) locked(operation statelock.Operation, work func() End, complete func()) (end End, failure string) {
	lock := &statelock.Lock{ID: rand.Text(), Operation: operation, Who: proc.Who(), Created: time.Now()}
	if b.swap("", lock) != nil {
		return Finish, "Error acquiring the state lock\nError message: StatusCode: 412, PreconditionFailed"
	}
	end = work()
	if end == Die {
		return Die, ""
	}
	complete()
	switch {
	case end == FailToUnlock:
		return end, "Error releasing the state lock\nError message: StatusCode: 403, AccessDenied"
	case b.swap(lock.ID, nil) != nil:
		return end, "Error releasing the state lock\nError message: lock ID does not match the existing lock ID"
	}
	return end, ""
}

func exit(w tfcli.Watcher, end End, failure string, success int) tfcli.Exit {
	switch {
	case end == Die:
		return tfcli.Exit{Code: -1, Direct: true}
	case failure == "":
		return tfcli.Exit{Code: success, Direct: true}
	}
	say(w, errorFields(failure, ""))
	return tfcli.Exit{Code: 1, Direct: true}
}

const versionFields = `"type":"version","terraform":"` + tfcli.DoubleVersion + `"`

// errorFields takes the first line of text for the summary.
func errorFields(text, address string) string {
	summary, detail, _ := strings.Cut(text, "\n")
	return `"type":"diagnostic","diagnostic":` + encode(object{"severity": "error", "summary": summary, "detail": detail, "address": address})
}

func say(w tfcli.Watcher, fields string) {
	w.Message(new(tfmsg.Parse([]byte(`{"@message":"",`+fields+`}`), nil)))
}
