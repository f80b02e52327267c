package safeapply

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/tfsafe/tfsafe/internal/holder"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/statelock"
)

// Progress is how far an apply has got, by its journal.
type Progress struct {
	Done  int `json:"done"`
	Total int `json:"total"`
	// Working is what has started and not ended, oldest first.
	Working []Work `json:"working"`
}

// Work is one change that is in progress.
type Work struct {
	Address string `json:"address"`
	Action  Action `json:"action"`
	// Since is on the apply's own clock.
	Since time.Time `json:"since"`
}

var gerunds = map[Action]string{ActionCreate: "creating", ActionUpdate: "updating", ActionDelete: "destroying", ActionInvoke: "invoking"}

// String says what is being done and for how long, on one line that is safe to print.
func (w Work) String() string {
	took := plain.Duration(max(time.Since(w.Since), 0).Round(time.Second))
	return plain.Line(fmt.Sprintf("%s %.200s for %s", cmp.Or(gerunds[w.Action], "changing"), w.Address, took))
}

// String returns the oldest work and the count, on one line that is safe to print.
func (p *Progress) String() string {
	text := fmt.Sprintf("%d of %d done", p.Done, p.Total)
	if len(p.Working) == 0 {
		return text
	}
	doing := p.Working[0].String()
	if len(p.Working) > 1 {
		doing += fmt.Sprintf(", and %d more", len(p.Working)-1)
	}
	return plain.Line(doing + "; " + text)
}

// addProgress leaves the progress out if the journal is slow in coming, since the verdict matters more.
func (c *call) addProgress(ctx context.Context, status *Status, f *holder.Finding) {
	if f.Attempt == nil || f.Attempt.Operation != statelock.OperationApply {
		return
	}
	status.Progress = c.progressOf(ctx, f.Attempt.ID)
}

func (c *call) progressOf(ctx context.Context, runID string) *Progress {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	journal, err := c.journals.Read(ctx, c.session.Ledger, runID)
	if err != nil || len(journal) == 0 {
		return nil
	}
	p := holder.ProgressIn(journal)
	progress := &Progress{Done: p.Done, Total: p.Total, Working: []Work{}}
	for _, e := range p.Working {
		progress.Working = append(progress.Working, Work{Address: e.Address, Action: Action(e.Action), Since: e.Time})
	}
	return progress
}
