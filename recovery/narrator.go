package recovery

import (
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/redact"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
	"github.com/tfsafe/tfsafe/statelock"
)

// A narrator says what a step is waiting for, and what went wrong beside it.
type narrator struct {
	mu sync.Mutex
	// output may be nil.
	output   io.Writer
	redactor *redact.Redactor
}

func (n *narrator) Notice(format string, args ...any) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.output != nil {
		fmt.Fprintln(n.output, "tfsafe:", plain.Line(n.redactor.Redact(fmt.Sprintf(format, args...))))
	}
}

func (n *narrator) Warn(format string, args ...any) { n.Notice("warning: "+format, args...) }

func (n *narrator) Queued(ahead int, first string) {
	n.Notice("Waiting in the queue behind %s (runs ahead: %d).", first, ahead)
}

func (n *narrator) Waiting(_ context.Context, f *holder.Finding) {
	n.Notice("The lock belongs to %s (verdict: %s).", holder.Describe(f.Lock), f.Verdict)
}

// Recovery's writes reclaim no lock, have no stream of messages, and do not watch their lock.
func (*narrator) Reclaimed(*holder.Finding) {}
func (*narrator) Relay(*tfmsg.Message)      {}
func (*narrator) LockLost(*statelock.Lock)  {}
