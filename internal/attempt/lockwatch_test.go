package attempt_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/attempt"
	"github.com/tfsafe/tfsafe/internal/faketf"
	"github.com/tfsafe/tfsafe/internal/httpapi"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/lockpoll"
	"github.com/tfsafe/tfsafe/internal/outcome"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
	"github.com/tfsafe/tfsafe/statelock"
)

// A meter counts the reads of a backend. Like DynamoDB's, its glances are out of date by lag.
type meter struct {
	*faketf.Backend
	lag time.Duration

	mu    sync.Mutex
	reads map[string]int
	// failure is what each read fails with, if anything.
	failure error
	// before is the lock as it was until removed.
	before  *statelock.Lock
	removed time.Time
}

func (l *lab) meter() *meter {
	m := &meter{Backend: l.backend, reads: map[string]int{}}
	l.backend.Intercept = func(_ context.Context, method string) error {
		if method == "Sign" || method == "Retake" {
			return nil
		}
		return m.count(method)
	}
	l.session.Inspector = m
	return m
}

func (m *meter) count(method string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.reads[method]++
	return m.failure
}

func (m *meter) fail(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.failure = err
}

func (m *meter) removeLock() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.before, m.removed = m.Lock(), time.Now()
	m.SetLock(nil)
}

func (m *meter) Sight(ctx context.Context) (lockpoll.Sighting, error) {
	lock, err := m.Inspect(ctx)
	return lockpoll.Sighting{Lock: lock, Glance: func(context.Context) (bool, error) {
		err := m.count("Glance")
		m.mu.Lock()
		defer m.mu.Unlock()
		now := m.Lock()
		if time.Since(m.removed) < m.lag {
			now = m.before
		}
		return lock != nil && now != nil && *now == *lock, err
	}}, err
}

// during counts the reads while work runs.
func (m *meter) during(work func()) (all int, byMethod map[string]int) {
	m.mu.Lock()
	clear(m.reads)
	m.mu.Unlock()
	work()
	m.mu.Lock()
	defer m.mu.Unlock()
	byMethod, m.reads = m.reads, map[string]int{}
	for _, n := range byMethod {
		all += n
	}
	return all, byMethod
}

// busy is a Terraform that lets a test say more for it.
type busy struct {
	attempt.Terraform
	hear *func(*tfmsg.Message)
}

func (b busy) Apply(ctx context.Context, args tfcli.ApplyArgs, w tfcli.Watcher) (tfcli.Exit, error) {
	*b.hear = w.Message
	return b.Terraform.Apply(ctx, args, w)
}

// A warnings is a listener that keeps them.
type warnings struct {
	*lab
	mu   sync.Mutex
	said []string
}

func (w *warnings) Warn(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.said = append(w.said, fmt.Sprintf(format, args...))
}

func (w *warnings) wantOne(part string) {
	w.t.Helper()
	if n := len(slices.DeleteFunc(slices.Clone(w.said), func(s string) bool { return !strings.Contains(s, part) })); n != 1 {
		w.t.Errorf("%d warnings say %q: %q", n, part, w.said)
	}
}

// applyWhile applies for as long as work runs. Each call of say is a line of Terraform's, less its braces.
func (l *lab) applyWhile(work func(say func(fields string))) (attempt.Report, *warnings, error) {
	var hear func(*tfmsg.Message)
	job, said := l.job(), &warnings{lab: l}
	job.Terraform, job.Listener = busy{l.terraform, &hear}, said
	l.terraform.Work = func() faketf.End {
		work(func(fields string) { hear(new(tfmsg.Parse([]byte(`{"@message":"",`+fields+`}`), nil))) })
		return faketf.Finish
	}
	report, err := job.Apply(l.t.Context(), attempt.Order{PlanID: "plan"})
	return report, said, err
}

const finishedAnother = `"type":"apply_complete","hook":{"resource":{"addr":"a.b"},"action":"create"}`

func TestAnApplyReadsItsLockOnceASecond(t *testing.T) {
	t.Parallel()
	const seconds = 120
	inLab(t, "with one slow resource", func(t *testing.T, l *lab) {
		m := l.meter()
		report, _, err := l.applyWhile(func(func(string)) {
			all, reads := m.during(func() { time.Sleep(seconds * time.Second) })
			// The lock is opened to learn it, and again after it is signed.
			if t.Log(reads); all > seconds+1 || reads["Inspect"] != 2 || reads["Glance"] < seconds*9/10 {
				t.Errorf("%d reads in %d s", all, seconds)
			}
		})
		l.wantEnd(report, err, outcome.Applied)
	})
	inLab(t, "while it saves its state all the time", func(t *testing.T, l *lab) {
		m := l.meter()
		report, _, err := l.applyWhile(func(say func(string)) {
			all, reads := m.during(func() {
				for range seconds {
					time.Sleep(time.Second)
					say(finishedAnother)
					l.backend.Write()
				}
			})
			if t.Log(reads); all > seconds+1 || reads["Glance"]+reads["Inspect"] < seconds/2 {
				t.Errorf("%d reads in %d s", all, seconds)
			}
		})
		l.wantEnd(report, err, outcome.Applied)
	})
}

func TestALockIsTiedToItsRunAtOnceByOneRead(t *testing.T) {
	inLab(t, "apply", func(t *testing.T, l *lab) {
		m := l.meter()
		_, reads := m.during(func() {
			report, _, err := l.applyWhile(func(func(string)) {
				time.Sleep(100 * time.Millisecond)
				if open := l.open(); len(open) != 1 || open[0].LockID != l.backend.Lock().ID {
					t.Errorf("the records are %+v", open)
				}
			})
			l.wantEnd(report, err, outcome.Applied)
		})
		// The other read is the waiter's, before Terraform starts.
		if want := map[string]int{"Inspect": 2, "WriteMark": 1}; !maps.Equal(reads, want) {
			t.Errorf("the reads were %v, want %v", reads, want)
		}
	})
}

// A gitLab keeps a lock's ID and its own user's name, and echoes the rest from whoever asks.
type gitLab struct{ statelock.Inspector }

func (g gitLab) Inspect(ctx context.Context) (*statelock.Lock, error) {
	lock, err := g.Inspector.Inspect(ctx)
	if lock != nil {
		lock = &statelock.Lock{ID: lock.ID, Who: "deploy-bot", Created: time.Now()}
	}
	return lock, err
}

// Such a lock is tied only if it is read within two seconds, which no real clock promises.
func TestALockOnGitLabIsTiedToItsRun(t *testing.T) {
	inLab(t, "apply", func(t *testing.T, l *lab) {
		l.session.State.Backend = statelock.HTTP
		l.session.Inspector = gitLab{l.backend}
		report, _, err := l.applyWhile(func(func(string)) {
			time.Sleep(time.Minute)
			if open := l.open(); len(open) != 1 || open[0].LockID != l.backend.Lock().ID {
				t.Errorf("the records are %+v", open)
			}
		})
		l.wantEnd(report, err, outcome.Applied)
	})
}

func TestAThrottledApplyReadsLessAndSaysSo(t *testing.T) {
	inLab(t, "apply", func(t *testing.T, l *lab) {
		m := l.meter()
		minutes := func(n time.Duration) int {
			all, _ := m.during(func() { time.Sleep(n * time.Minute) })
			return all
		}
		report, said, err := l.applyWhile(func(func(string)) {
			time.Sleep(5 * time.Second)
			m.fail(&httpapi.StatusError{Status: http.StatusServiceUnavailable})
			throttled := minutes(3)
			m.fail(nil)
			justAfter := minutes(1)
			minutes(6)
			calm := minutes(1)
			if t.Log(throttled, justAfter, calm); throttled > 10 || justAfter > 4 || calm < 59 || calm > 61 {
				t.Errorf("%d reads in three throttled minutes, %d in the next, and %d a minute in the end", throttled, justAfter, calm)
			}
		})
		l.wantEnd(report, err, outcome.Applied)
		said.wantOne("throttling")
	})
}

func TestAWatchThatGoesBlindSaysSo(t *testing.T) {
	t.Parallel()
	for name, after := range map[string]time.Duration{"before it knows its lock": 0, "later": time.Minute} {
		inLab(t, name, func(_ *testing.T, l *lab) {
			m := l.meter()
			report, said, err := l.applyWhile(func(func(string)) {
				time.Sleep(after)
				m.fail(errors.New("the token has expired"))
				time.Sleep(time.Minute)
			})
			l.wantEnd(report, err, outcome.Applied)
			said.wantOne("the token has expired")
		})
	}
}

func TestARetakeTellsItsOwnWritesFromOthers(t *testing.T) {
	t.Parallel()
	inLab(t, "in the first second", func(_ *testing.T, l *lab) {
		report, _, err := l.applyWhile(func(func(string)) {
			time.Sleep(100 * time.Millisecond)
			l.backend.SetLock(nil)
			time.Sleep(time.Minute)
		})
		l.wantEnd(report, err, outcome.Applied)
	})
	inLab(t, "soon after its own", func(_ *testing.T, l *lab) {
		l.meter()
		report, _, err := l.applyWhile(func(say func(string)) {
			time.Sleep(5 * time.Second)
			say(finishedAnother)
			l.backend.Write()
			time.Sleep(3 * time.Second)
			l.backend.SetLock(nil)
			time.Sleep(time.Minute)
		})
		l.wantEnd(report, err, outcome.Applied)
	})
	// One of these removes the lock just before the mark is read.
	for i := range time.Duration(4) {
		inLab(t, "though glances are out of date", func(_ *testing.T, l *lab) {
			m := l.meter()
			m.lag = 2 * time.Second
			report, _, err := l.applyWhile(func(say func(string)) {
				time.Sleep(5*time.Second + 500*time.Millisecond)
				say(finishedAnother)
				time.Sleep(i * time.Second)
				m.removeLock()
				l.backend.Write()
				time.Sleep(time.Minute)
			})
			l.wantEnd(report, err, outcome.LockLost, ledger.LockLost)
		})
	}
}
