package safeapply

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/tfsafe/tfsafe/internal/background"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/plain"
)

// Why [Handle.Cancel] may have stopped nothing.
var (
	// ErrRunEnded means that the run was over first.
	ErrRunEnded = errors.New("the run has already ended")
	// ErrNotAcknowledged means that the run did not answer. The request stands, in case it comes back.
	ErrNotAcknowledged = errors.New("the run did not acknowledge the request to stop")
)

// A CancelRequest says who stops a run. By is required.
type CancelRequest struct {
	By, Reason string
}

// Cancel asks the run for one graceful stop, wherever it is, and records that in
// the audit trail. A run that is still waiting leaves at once. Terraform gets one
// interrupt, however often Cancel is called, and then saves state and unlocks.
//
// Cancel returns nil once the run has acknowledged. That takes about two seconds,
// or up to five for a run that has long been in the queue.
// The run may still go on to succeed: [Handle.Wait] says how it ended.
func (h *Handle) Cancel(ctx context.Context, req CancelRequest) error {
	if strings.TrimSpace(req.By) == "" {
		return errors.New("cancelling a run needs the name of whoever decided")
	}
	// A signal is quicker than the store, and works when that is down. So a supervisor that we started gets one too.
	nudge := sync.OnceFunc(func() {
		if h.supervisor != nil {
			_ = h.supervisor.Signal(syscall.SIGTERM) // it may have ended
		}
	})
	defer nudge()
	defer time.AfterFunc(time.Second, nudge).Stop()

	records := h.call.session.Ledger
	rec, err := h.read(ctx)
	if err != nil {
		return err
	}
	if over, err := h.settled(ctx, false); over {
		return err
	}
	decision, err := records.Audit(ctx, ledger.AuditEntry{Action: "cancel", By: req.By, Reason: req.Reason, Detail: "run " + h.id, Change: rec.Change})
	if err != nil {
		return err
	}
	if err = records.RequestCancel(ctx, rec, req.By); err == nil {
		nudge()
		err = h.awaitAcknowledgement(ctx)
	}
	result := ledger.AuditEntry{Action: "cancel_result", By: req.By, Decision: decision, Detail: "acknowledged"}
	if err != nil {
		result.Detail = err.Error()
	}
	lasting, cancel := background.WithGrace(ctx, briefFlush)
	defer cancel()
	_, _ = records.Audit(lasting, result) // the request is audited already, and the caller needs err more
	return err
}

func (h *Handle) awaitAcknowledgement(ctx context.Context) error {
	timeout := h.silence / 6
	for deadline := time.Now().Add(timeout); time.Now().Before(deadline); {
		if !background.Sleep(ctx, followInterval/8) {
			return ctx.Err()
		}
		if over, err := h.settled(ctx, true); over {
			return err
		}
	}
	return fmt.Errorf("%w within %s. It may be dead, paused or cut off from the store, and will stop if it comes back; check the lock",
		ErrNotAcknowledged, plain.Duration(timeout))
}

// settled reports whether a cancellation has its answer: an error, the run's end or, once it was asked, its acknowledgement.
func (h *Handle) settled(ctx context.Context, asked bool) (bool, error) {
	rec, err := h.read(ctx)
	if err != nil || asked && rec.Stopping {
		return true, err
	}
	info, end, err := h.call.describe(ctx, rec, false)
	if end != nil {
		err = fmt.Errorf("%w, as %q", ErrRunEnded, info.Outcome)
	}
	return err != nil, err
}
