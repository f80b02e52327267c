package ledger

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tfsafe/tfsafe/internal/proc"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/store"
)

const (
	// KeptRuns is how many finished applies a state keeps, with their journals, and how many plans.
	KeptRuns = 100
	// abandonedAfter is how long a run or an attempt on another machine may be silent before its record is
	// put away. A wrong answer costs little, since an owner that is alive writes its record again.
	abandonedAfter = 15 * time.Minute
	// cancelRequestLife is how long a request to stop waits for a silent run to come back.
	cancelRequestLife = 24 * time.Hour
	// sweepInterval is the longest between sweeps, and sweepRetry the wait after one that failed in part.
	sweepInterval = 30 * 24 * time.Hour
	sweepRetry    = time.Hour
	// sweepBatch is how many loose records are moved at a time, so that a sweep that is cut short has done some good.
	sweepBatch = 256
)

// Tidy keeps the state's records few and short. Call it at the end of anything that wrote to the ledger,
// once nobody waits for the caller. After an ordinary run it seldom makes a request. What it leaves
// undone, for an error or the end of ctx, a later call does.
//
// lockedAt is when a successful apply started Terraform, and otherwise zero. That apply got the lock, so no
// attempt that ended earlier still has one, and those are closed unless work may be missing from state.
func (l *Ledger) Tidy(ctx context.Context, lockedAt time.Time) error {
	var errs []error
	if l.sawExpiredHold.Swap(false) {
		errs = append(errs, l.expireHolds(ctx))
	}
	if !lockedAt.IsZero() && l.sawOpenAttempt.Swap(false) {
		errs = append(errs, l.closeEnded(ctx, lockedAt))
	}
	due, err := l.isSweepDue(ctx)
	if due {
		err = (&sweep{Ledger: l, next: time.Now().Add(sweepInterval)}).run(ctx)
	}
	return errors.Join(append(errs, err)...)
}

// MarkUntidy makes the next [Ledger.Tidy] look for loose records, such as those of a run that vanished.
func (l *Ledger) MarkUntidy() { l.untidy.Store(true) }

func (l *Ledger) isSweepDue(ctx context.Context) (bool, error) {
	if l.cache.lastIndex() == nil {
		if _, err := l.readIndex(ctx); err != nil {
			return false, err
		}
	}
	x := l.cache.lastIndex().Value
	return l.untidy.Swap(false) || !time.Now().Before(x.NextSweep) || x.Records.size() > l.inlineLimit, nil
}

// closeEnded closes the open attempts that ended before lockedAt, up to the first with an unresolved incident.
func (l *Ledger) closeEnded(ctx context.Context, lockedAt time.Time) error {
	open, err := l.OpenAttempts(ctx)
	if err != nil {
		return err
	}
	for _, a := range open {
		if settled, err := l.closeIfEnded(ctx, a, lockedAt); err != nil || !settled {
			return err
		}
	}
	return nil
}

// closeIfEnded also reports whether the attempt has nothing unresolved.
func (l *Ledger) closeIfEnded(ctx context.Context, a Attempt, lockedAt time.Time) (settled bool, err error) {
	if !a.MayHaveUnsavedWork {
		if endedBefore(a, lockedAt) {
			err = l.CloseAttempt(ctx, a)
		}
		return true, err
	}
	// The caller's apply would not have started beside an attempt that was going. If this one is, it opens its record again.
	settled, err = l.LeftNothing(ctx, a)
	if settled && a.Started.Before(lockedAt) {
		l.MarkUntidy()
		err = l.deleteOpen(ctx, a.ID, store.Absent)
	}
	return settled, err
}

func endedBefore(a Attempt, t time.Time) bool {
	if !a.Finished.IsZero() {
		return a.Finished.Before(t)
	}
	// The end of its process is proof enough. Its last heartbeat only says whether that was before t.
	if proc.ID(a.Supervisor).Gone() {
		return a.LastBeat().Before(t)
	}
	return t.Sub(a.LastBeat()) > abandonedAfter+liveness.HeartbeatInterval
}

// A sweep moves the loose records that are no longer in use to the archive, and drops what has expired.
type sweep struct {
	*Ledger
	// next is when the sweep after this one is due.
	next time.Time
	// spareSnapshots leaves the copies of the state to the next sweep.
	spareSnapshots bool

	loose map[string][]string
	open  []Attempt
	held  bool
}

func (s *sweep) dueBy(t time.Time) {
	if t.Before(s.next) {
		s.next = t
	}
}

func (s *sweep) run(ctx context.Context) error {
	before, err := s.survey(ctx)
	if err != nil {
		return err
	}
	// A policy may forbid deleting in one area, which is no reason to leave the others.
	journals := slices.DeleteFunc(s.loose[journalArea], s.isOfOpenAttempt)
	errs := []error{s.move(ctx, s.loose[finishedArea], nil)}
	if errs[0] == nil {
		errs = append(errs, s.move(ctx, journals, nil))
	}
	errs = append(errs, s.moveRuns(ctx), s.move(ctx, s.loose[auditArea], nil), s.move(ctx, s.loose[planArea], nil))
	deleted, err := s.expireSnapshots(ctx, &before)
	errs = append(errs, err)
	if errors.Join(errs...) != nil {
		s.dueBy(time.Now().Add(sweepRetry))
	}
	return errors.Join(append(errs, s.finish(ctx, &before, deleted))...)
}

// survey lists what belongs to a run or an attempt before it lists those. So whatever it finds with no
// open owner has none. Holds come last, since an attempt places its hold before it closes.
func (s *sweep) survey(ctx context.Context) (index, error) {
	x, err := s.readIndex(ctx)
	if err != nil {
		return x, err
	}
	s.loose = map[string][]string{}
	s.loose[secretArea], _ = s.listLoose(ctx, secretArea) // a runner may not be allowed to, and the index names them too
	if err := s.list(ctx, journalArea, logArea, auditArea, planArea); err != nil {
		return x, err
	}
	for _, each := range s.Identities() {
		open, err := each.OpenAttempts(ctx)
		if err != nil {
			return x, err
		}
		s.open = append(s.open, open...)
	}
	if err := s.list(ctx, finishedArea, runArea); err != nil {
		return x, err
	}
	holds, err := s.Holds(ctx)
	s.held = len(holds) > 0
	return x, err
}

func (s *sweep) list(ctx context.Context, areas ...string) error {
	lists := make([][]string, len(areas))
	err := forEach(ctx, areas, func(ctx context.Context, i int, area string) (err error) {
		lists[i], err = s.listLoose(ctx, area)
		return err
	})
	for i, area := range areas {
		s.loose[area] = lists[i]
	}
	return err
}

// ownerOf returns the ID in the name of a journal's part, a log's part or a snapshot.
func ownerOf(name string) string { return path.Base(path.Dir(name)) }

func (s *sweep) isOfOpenAttempt(name string) bool {
	return slices.ContainsFunc(s.open, func(a Attempt) bool { return a.ID == ownerOf(name) })
}

// move archives loose records and then deletes them. It leaves those that it cannot read, and those
// that inUse picks, which may be nil.
func (s *sweep) move(ctx context.Context, names []string, inUse func(looseRecord) bool) error {
	for batch := range slices.Chunk(names, sweepBatch) {
		loose, err := s.readLoose(ctx, batch...)
		if err != nil {
			return err
		}
		loose = slices.DeleteFunc(loose, func(r looseRecord) bool { return s.check(r.name, r.data) != nil || inUse != nil && inUse(r) })
		if err := s.archive(ctx, batchOf(loose)); err != nil {
			return err
		}
		if err := s.deleteLoose(ctx, loose); err != nil {
			return err
		}
	}
	return nil
}

// moveRuns archives the runs that have ended or gone silent, with their logs, and deletes the requests
// to stop them.
func (s *sweep) moveRuns(ctx context.Context) error {
	going := map[string]bool{}
	err := s.move(ctx, withoutRequests(s.loose[runArea]), func(r looseRecord) bool {
		run, _ := runFormat.Decode(r.name, r.data) // it was checked
		going[run.ID] = s.isGoing(run)
		return going[run.ID]
	})
	if err != nil {
		return err
	}
	logs := slices.DeleteFunc(s.loose[logArea], func(name string) bool { return going[ownerOf(name)] })
	if err := s.move(ctx, logs, nil); err != nil {
		return err
	}
	for _, name := range s.loose[runArea] {
		if run, isRequest := strings.CutSuffix(name, cancelSuffix); isRequest && !going[path.Base(run)] {
			err = errors.Join(err, s.expireRequest(ctx, run))
		}
	}
	return err
}

func (s *sweep) isGoing(run Run) bool {
	beat := run.Beat
	if i := slices.IndexFunc(s.open, func(a Attempt) bool { return a.ID == run.Attempt }); i >= 0 {
		beat = s.open[i].LastBeat()
	}
	if !run.Finished.IsZero() || run.Process.Gone() || time.Since(beat) > abandonedAfter {
		return false
	}
	s.dueBy(beat.Add(abandonedAfter))
	return true
}

func (s *sweep) expireRequest(ctx context.Context, runName string) error {
	run, err := find(ctx, s.Ledger, runFormat, runName)
	if err != nil {
		return err
	}
	if run.Finished.IsZero() && !run.Process.Gone() && time.Since(run.Beat) < cancelRequestLife {
		s.dueBy(run.Beat.Add(cancelRequestLife))
		return nil
	}
	return cancelFormat.Delete(ctx, s.store, s.keyOf(runName+cancelSuffix))
}

// finish drops the oldest runs, says when to sweep again, and leaves the index small. Recovery needs the
// finished attempts, so those stay during an incident.
func (s *sweep) finish(ctx context.Context, before *index, deletedSnapshots []string) error {
	inIncident := s.held || slices.ContainsFunc(s.open, func(a Attempt) bool { return a.MayHaveUnsavedWork })
	err := s.updateIndex(ctx, func(x *index) error {
		for folder, ids := range x.Kept {
			if folder != finishedArea || !inIncident {
				x.Kept[folder] = ids[max(len(ids)-KeptRuns, 0):]
			}
		}
		if maps.Equal(x.Snapshots, before.Snapshots) { // a new one has made a sweep due
			x.NextSweep = s.next.UTC()
		}
		for _, name := range deletedSnapshots {
			delete(x.Snapshots, name)
		}
		return nil
	})
	if err == nil && s.cache.lastIndex().Value.Records.size() > s.inlineLimit {
		err = s.roll(ctx, nil)
	}
	if err != nil {
		return err
	}
	return s.deleteOldSegments(ctx, s.cache.lastIndex().Value)
}

// forEach works on several items at a time, and stops at the first error.
func forEach[T any](ctx context.Context, items []T, do func(ctx context.Context, i int, item T) error) error {
	work, ctx := errgroup.WithContext(ctx)
	work.SetLimit(16)
	for i, item := range items {
		work.Go(func() error { return do(ctx, i, item) })
	}
	return work.Wait()
}
