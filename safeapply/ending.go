package safeapply

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/changelock"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// An ending is what a run returned, in a form that can leave its process. It is
// stored, so its JSON may only grow.
type ending struct {
	Result *Result  `json:"result,omitempty"`
	Error  *failure `json:"error,omitempty"`
	// Events is how many the run had sent.
	Events int64 `json:"events"`
}

func endingOf(result *Result, err error, events int64) ending {
	end := ending{Error: failureFrom(err), Events: events}
	if result != nil {
		end.Result = new(*result)
	}
	return end
}

// withholdOutput leaves out what providers and provisioners printed, but for the titles of errors.
func (e *ending) withholdOutput() {
	if e.Result != nil {
		e.Result.Outputs = nil
	}
	if e.Error == nil || e.Error.Terraform == nil {
		return
	}
	tf := e.Error.Terraform
	whole := tf.err().Error()
	tf.Stderr = ""
	tf.Diagnostics = slices.Clone(tf.Diagnostics)
	for i := range tf.Diagnostics {
		tf.Diagnostics[i].Detail = ""
	}
	e.Error.Message = strings.ReplaceAll(e.Error.Message, whole, tf.err().Error())
}

// decodeEnding refuses one that says nothing, which would pass for success.
func decodeEnding(data []byte) (*ending, bool) {
	var end ending
	if json.Unmarshal(data, &end) != nil || end.Error == nil && (end.Result == nil || end.Result.Outcome == "") {
		return nil, false
	}
	return &end, true
}

func (e *ending) outcome() Outcome {
	switch {
	case e.Result != nil:
		return e.Result.Outcome
	case e.Error.Category == CategoryInterrupted:
		return Interrupted
	case e.Error.Category == CategoryFailed:
		return Failed
	}
	return Refused
}

// sentinels are the errors that keep their identity, by the names that they are stored under.
var sentinels = map[string]error{
	"canceled":           context.Canceled,
	"deadline_exceeded":  context.DeadlineExceeded,
	"file_not_found":     fs.ErrNotExist,
	"file_permission":    fs.ErrPermission,
	"binary":             ErrBinary,
	"unsafe_args":        ErrUnsafeArgs,
	"no_checkout":        ErrNoCheckout,
	"no_workspace":       ErrNoWorkspace,
	"no_store":           ErrNoStore,
	"no_supervisor":      ErrNoSupervisor,
	"backend_changed":    ErrBackendChanged,
	"remote_execution":   ErrRemoteExecution,
	"state_format":       ErrStateFormat,
	"unlock_failed":      ErrUnlockFailed,
	"change_held":        changelock.ErrHeld,
	"change_superseded":  changelock.ErrSuperseded,
	"change_invalid_id":  changelock.ErrInvalidID,
	"not_initialized":    statelock.ErrNotInitialized,
	"no_configuration":   statelock.ErrNoConfiguration,
	"locking_off":        statelock.ErrLockingOff,
	"lock_replaced":      statelock.ErrReplaced,
	"lock_not_removable": statelock.ErrNotRemovable,
	"store_corrupt":      store.ErrCorrupt,
	"store_newer_format": store.ErrNewerFormat,
}

// A failure is an error's text, and each of this module's errors that it wraps.
type failure struct {
	Message   string   `json:"message"`
	Category  Category `json:"category"`
	Sentinels []string `json:"is,omitempty"`

	Plan       *refusalFailure      `json:"plan,omitempty"`
	PlanUsed   *PlanUsedError       `json:"plan_used,omitempty"`
	Unlock     *refusalFailure      `json:"unlock,omitempty"`
	Lock       *lockFailure         `json:"lock,omitempty"`
	Holds      []Hold               `json:"holds,omitempty"`
	Incident   *incidentFailure     `json:"incident,omitempty"`
	Terraform  *terraformFailure    `json:"terraform,omitempty"`
	ChangeLock *changelock.Lock     `json:"change_lock,omitempty"`
	Conflicts  []string             `json:"change_conflicts,omitempty"`
	Record     *storedRecordFailure `json:"record,omitempty"`
}

type (
	refusalFailure struct {
		Reason       Refusal `json:"reason"`
		Status       *Status `json:"status,omitempty"`
		Detail       string  `json:"detail"`
		RollbackFrom string  `json:"rollback_from,omitempty"`
	}
	lockFailure struct {
		Kind   statelock.Failure `json:"kind"`
		Lock   *statelock.Lock   `json:"lock,omitempty"`
		Status *Status           `json:"status,omitempty"`
		Detail string            `json:"detail"`
	}
	incidentFailure struct {
		Outcome    Outcome `json:"outcome"`
		RunID      string  `json:"run_id"`
		SavedState string  `json:"saved_state,omitempty"`
		Detail     string  `json:"detail"`
	}
	terraformFailure struct {
		Command     string       `json:"command"`
		ExitCode    int          `json:"exit_code"`
		Diagnostics []Diagnostic `json:"diagnostics,omitempty"`
		Stderr      string       `json:"stderr,omitempty"`
		Sentinels   []string     `json:"is,omitempty"`
	}
	storedRecordFailure struct {
		Key   string   `json:"key"`
		Cause *failure `json:"cause"`
	}
)

func failureFrom(err error) *failure {
	if err == nil {
		return nil
	}
	f := &failure{Message: err.Error(), Category: CategoryOf(err), Sentinels: sentinelsIn(err)}
	f.PlanUsed, _ = errors.AsType[*PlanUsedError](err)
	if e, ok := errors.AsType[*PlanError](err); ok {
		f.Plan = &refusalFailure{Reason: e.Reason, Detail: e.Reason.explained(e.detail), RollbackFrom: e.RollbackFrom}
	}
	if e, ok := errors.AsType[*UnlockError](err); ok {
		f.Unlock = &refusalFailure{Reason: e.Reason, Status: e.Status, Detail: e.Reason.explained(e.detail)}
	}
	if e, ok := errors.AsType[*LockError](err); ok {
		f.Lock = &lockFailure{e.Kind, e.Lock, e.Status, e.detail}
	}
	if e, ok := errors.AsType[*HoldError](err); ok {
		f.Holds = e.Holds
	}
	if e, ok := errors.AsType[*IncidentError](err); ok {
		f.Incident = &incidentFailure{e.Outcome, e.RunID, e.SavedState, e.detail}
	}
	if e, ok := errors.AsType[*TerraformError](err); ok {
		f.Terraform = &terraformFailure{e.Command, e.ExitCode, e.Diagnostics, e.stderr, nil}
		for _, cause := range e.causes { // in their order, which shows in its text
			f.Terraform.Sentinels = append(f.Terraform.Sentinels, sentinelsIn(cause)...)
		}
	}
	if e, ok := errors.AsType[*changelock.HeldError](err); ok {
		f.ChangeLock = &e.Lock
		f.Conflicts = e.Conflicts()
	}
	if e, ok := errors.AsType[*store.RecordError](err); ok {
		f.Record = &storedRecordFailure{e.Key, failureFrom(e.Err)}
	}
	return f
}

func sentinelsIn(err error) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(sentinels)), func(name string) bool { return !errors.Is(err, sentinels[name]) })
}

// sentinelsNamed leaves out those that a later release added.
func sentinelsNamed(names []string) (errs []error) {
	for _, name := range names {
		if err, known := sentinels[name]; known {
			errs = append(errs, err)
		}
	}
	return errs
}

// err returns an error that reads and matches as the original did.
func (f *failure) err() error {
	if f == nil {
		return nil
	}
	causes := sentinelsNamed(f.Sentinels)
	if f.PlanUsed != nil {
		causes = append(causes, f.PlanUsed)
	}
	if e := f.Plan; e != nil {
		causes = append(causes, &PlanError{Reason: e.Reason, RollbackFrom: e.RollbackFrom, detail: &relayedError{message: e.Detail, causes: causes}})
	}
	if e := f.Unlock; e != nil {
		causes = append(causes, &UnlockError{Reason: e.Reason, Status: e.Status, detail: errors.New(e.Detail)})
	}
	if e := f.Lock; e != nil {
		causes = append(causes, &LockError{Kind: e.Kind, Lock: e.Lock, Status: e.Status, detail: e.Detail})
	}
	if f.Holds != nil {
		causes = append(causes, &HoldError{Holds: f.Holds})
	}
	if e := f.Incident; e != nil {
		causes = append(causes, &IncidentError{Outcome: e.Outcome, RunID: e.RunID, SavedState: e.SavedState, detail: e.Detail})
	}
	if f.Terraform != nil {
		causes = append(causes, f.Terraform.err())
	}
	if f.ChangeLock != nil {
		causes = append(causes, changelock.NewHeldError(*f.ChangeLock, f.Conflicts...))
	}
	if e := f.Record; e != nil {
		causes = append(causes, &store.RecordError{Key: e.Key, Err: e.Cause.err()})
	}
	return &relayedError{f.Message, f.Category, causes}
}

func (f *terraformFailure) err() *TerraformError {
	return &TerraformError{Command: f.Command, ExitCode: f.ExitCode, Diagnostics: f.Diagnostics, stderr: f.Stderr, causes: sentinelsNamed(f.Sentinels)}
}

// A relayedError stands for an error in another process.
type relayedError struct {
	message  string
	category Category
	causes   []error
}

func (e *relayedError) Error() string      { return e.message }
func (e *relayedError) Category() Category { return e.category }
func (e *relayedError) Unwrap() []error    { return e.causes }
