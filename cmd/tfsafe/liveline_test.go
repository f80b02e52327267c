package main

import (
	"io"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
)

var drawnLine = regexp.MustCompile(regexp.QuoteMeta(beginLine) + "([^\x1b]*)" + regexp.QuoteMeta(endLine))

// screenOf returns what a terminal shows after this output, with any line that was not erased in brackets.
func screenOf(output string) string {
	output = regexp.MustCompile(drawnLine.String()+regexp.QuoteMeta(eraseBelow)).ReplaceAllString(output, "")
	return strings.ReplaceAll(drawnLine.ReplaceAllString(output, "[$1]"), eraseBelow, "")
}

func TestLiveLineFollowsARun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var terminal strings.Builder
		live := &liveLine{terminal: &terminal}
		out := (&outlet{w: &terminal, live: live}).blocking()
		want := func(screen string) {
			t.Helper()
			live.update(func() {})
			if got := screenOf(terminal.String()); got != screen {
				t.Errorf("the screen is %q, want %q", got, screen)
			}
		}
		send := func(e safeapply.Event) {
			e.Time = time.Now()
			live.note(e)
		}
		step := func(kind safeapply.EventType, action safeapply.Action) {
			send(safeapply.Event{Type: kind, Phase: safeapply.PhaseApplying, Address: "db.main", Action: action})
		}

		send(safeapply.Event{Type: safeapply.EventPhaseStarted, Phase: safeapply.PhaseWaiting})
		send(safeapply.Event{Type: safeapply.EventWaiting, Status: &safeapply.Status{Lock: &statelock.Lock{Who: "ci@\nrunner"}}})
		time.Sleep(5 * time.Second)
		want("[tfsafe: waiting for 5s: the lock belongs to ci@ runner]")
		send(safeapply.Event{Type: safeapply.EventPhaseEnded})
		want("")

		send(safeapply.Event{
			Type: safeapply.EventPhaseStarted, Phase: safeapply.PhaseApplying, Due: time.Now().Add(50 * time.Second),
			Summary: &safeapply.Summary{Changes: []safeapply.ResourceChange{
				{Address: "db.main", Action: safeapply.ActionReplace}, {Address: "dns.a", Action: safeapply.ActionCreate},
			}},
		})
		step(safeapply.EventResourceStarted, safeapply.ActionDelete)
		step(safeapply.EventResourceDone, safeapply.ActionDelete)
		step(safeapply.EventResourceStarted, safeapply.ActionCreate)
		time.Sleep(10 * time.Second)
		_, _ = io.WriteString(out, "half a ")
		_, _ = io.WriteString(out, "line\n")
		want("half a line\n[tfsafe: applying, about 40s left: 0 of 2 done, creating db.main for 10s]")
		step(safeapply.EventResourceDone, safeapply.ActionCreate)
		time.Sleep(time.Minute)
		want("half a line\n[tfsafe: applying, longer than usual: 1 of 2 done]")
		live.stopped = true
		want("half a line\n")
	})
}
