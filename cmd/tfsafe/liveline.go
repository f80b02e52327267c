package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/tfsafe/tfsafe/internal/background"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/safeapply"
)

// The line is drawn below the cursor, and only what follows the cursor is ever erased. So it
// cannot wipe out what others write to the terminal, such as a provisioner's question.
const (
	eraseBelow = "\x1b[J"
	// This scrolls to make room, saves the cursor, moves down, and cuts text at the edge of the screen.
	beginLine = "\x1bD\x1bM" + "\x1b7" + "\x1bD\r" + "\x1b[?7l"
	endLine   = "\x1b[?7h" + "\x1b8"
)

// A liveLine keeps one line below all other output, which says how a run stands. A nil one shows nothing.
type liveLine struct {
	terminal io.Writer

	mu  sync.Mutex
	run runView
	// shown is the text on the screen.
	shown   string
	stopped bool
}

// showLiveLine starts the line, if a person is watching. Call it before the run writes anything, and stop when that has ended.
func (a *app) showLiveLine(ctx context.Context) (stop func()) {
	if a.json || !a.stdout.isTerminal() || os.Getenv("TERM") == "dumb" || os.Getenv("CI") != "" || runtime.GOOS == "windows" {
		return func() {}
	}
	l := &liveLine{terminal: a.stdout.w}
	a.stdout.live = l
	if a.stderr.isTerminal() {
		a.stderr.live = l
	}
	stopTicking := background.Start(context.WithoutCancel(ctx), func(ctx context.Context) {
		for background.Sleep(ctx, time.Second) {
			l.update(func() {})
		}
	})
	return func() {
		_ = await(ctx.Done(), func() error { // the terminal may be stalled
			stopTicking()
			l.update(func() { l.stopped = true })
			return nil
		})
	}
}

// write writes p to w, which is the same screen, above the line.
func (l *liveLine) write(w io.Writer, p []byte) (n int, err error) {
	if l == nil || len(p) == 0 {
		return w.Write(p)
	}
	l.update(func() {
		l.show("")
		n, err = w.Write(p)
	})
	return n, err
}

func (l *liveLine) note(e safeapply.Event) {
	if l != nil {
		l.update(func() { l.run.note(e) })
	}
}

// before returns a callback that notes each event, and then calls next, which may be nil.
func (l *liveLine) before(next func(safeapply.Event)) func(safeapply.Event) {
	if l == nil {
		return next
	}
	return func(e safeapply.Event) {
		l.note(e)
		if next != nil {
			next(e)
		}
	}
}

func (l *liveLine) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	if l.stopped {
		l.show("")
	} else {
		l.show(l.run.String())
	}
}

// show ignores errors, which the next ordinary write will meet.
func (l *liveLine) show(text string) {
	switch text {
	case l.shown:
	case "":
		_, _ = io.WriteString(l.terminal, eraseBelow)
	default:
		_, _ = io.WriteString(l.terminal, eraseBelow+beginLine+text+endLine)
	}
	l.shown = text
}

// A runView is what a run's events have said of the phase that it is in.
type runView struct {
	phase      safeapply.Phase
	began, due time.Time
	// waitingFor and turn are who is in the way, and when history expects that to end.
	waitingFor string
	turn       time.Time
	progress   safeapply.Progress
	// steps counts what each address has left to do. A replacement is planned as one change, and done as two.
	steps map[string]int
}

var stepsOf = map[safeapply.Action]int{
	safeapply.ActionCreate: 1, safeapply.ActionUpdate: 1, safeapply.ActionDelete: 1, safeapply.ActionInvoke: 1, safeapply.ActionReplace: 2,
}

func (v *runView) note(e safeapply.Event) {
	switch {
	case e.Type == safeapply.EventPhaseEnded:
		*v = runView{}
	case e.Type == safeapply.EventPhaseStarted, e.Phase != "" && e.Phase != v.phase:
		v.begin(e)
	}
	switch {
	case e.Progress != nil:
		v.progress = *e.Progress
	case e.Queue != nil:
		v.waitingFor = fmt.Sprintf("%d ahead", e.Queue.Ahead)
		v.turn = after(e.Time, e.Queue.ExpectedWait)
	case e.Type == safeapply.EventWaiting && e.Status != nil && e.Status.Lock != nil:
		v.waitingFor = "the lock belongs to " + cmp.Or(e.Status.Lock.Who, "an unnamed holder")
		v.turn = after(e.Time, e.Status.Remaining)
	case e.Type == safeapply.EventResourceStarted && v.phase == safeapply.PhaseApplying:
		v.progress.Working = append(v.progress.Working, safeapply.Work{Address: e.Address, Action: e.Action, Since: e.Time})
	case e.Type == safeapply.EventResourceDone, e.Type == safeapply.EventResourceFailed:
		v.finish(e)
	}
}

func after(t time.Time, d time.Duration) time.Time {
	if d <= 0 {
		return time.Time{}
	}
	return t.Add(d)
}

func (v *runView) begin(e safeapply.Event) {
	*v = runView{phase: e.Phase, began: e.Time, due: e.Due, steps: map[string]int{}}
	if e.Summary == nil {
		return
	}
	for _, change := range e.Summary.Changes {
		if steps := stepsOf[change.Action]; steps > 0 {
			v.steps[change.Address] += steps
		}
	}
	v.progress.Total = len(v.steps)
}

func (v *runView) finish(e safeapply.Event) {
	v.progress.Working = slices.DeleteFunc(v.progress.Working, func(w safeapply.Work) bool { return w.Address == e.Address })
	if e.Type == safeapply.EventResourceFailed || v.steps[e.Address] == 0 {
		return
	}
	v.steps[e.Address]--
	if v.steps[e.Address] == 0 {
		v.progress.Done++
	}
}

// String puts the addresses last, where a narrow terminal cuts. It is empty between phases, as while a person is asked.
func (v *runView) String() string {
	if v.phase == "" {
		return ""
	}
	text := string(v.phase)
	end := v.turn
	if v.phase == safeapply.PhaseApplying {
		end = v.due
	}
	left := time.Until(end).Round(time.Second)
	switch {
	case end.IsZero():
		text += " for " + plain.Duration(max(time.Since(v.began), 0).Round(time.Second))
	case left > 0:
		text += ", about " + plain.Duration(left) + " left"
	default:
		text += ", longer than usual"
	}
	if v.progress.Total > 0 {
		text += fmt.Sprintf(": %d of %d done", v.progress.Done, v.progress.Total)
	}
	if working := v.progress.Working; len(working) > 0 {
		text += fmt.Sprintf(", %s", working[0])
		if len(working) > 1 {
			text += fmt.Sprintf(", and %d more", len(working)-1)
		}
	}
	if v.waitingFor != "" {
		text += ": " + v.waitingFor
	}
	return plain.Line("tfsafe: " + text)
}
