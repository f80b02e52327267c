package ledger

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/locktimeout"
	"github.com/tfsafe/tfsafe/store"
)

// Other packages keep records in these areas, which the ledger copies without understanding them.
const (
	recoveryArea = "recovery"
	deployedName = "deployed"
)

var archivedAreas = []string{finishedArea, journalArea, runArea, logArea, auditArea, planArea}

// A Combine merges one of another package's records, when both stores have it and the two differ. name
// is its key without the state's part, such as "deployed" or "recovery/casebook". It returns what to
// store, and must return the same if it is given that as to.
type Combine func(name string, from, to []byte) ([]byte, error)

// Merge copies a state's records from one store into another, beside those that are there. It drops no hold
// or open attempt, and brings back none that was lifted or closed in either store. So it may be
// repeated, as after a crash. The source is left as it is.
//
// What the source has under a former identity goes under the present one. If a record cannot be read,
// as when it has a newer format, Merge stops. With a nil combine, the destination's record stands.
func Merge(ctx context.Context, from, to *Ledger, combine Combine) error {
	source, err := from.export(ctx)
	if err != nil {
		return err
	}
	present := records{}
	for _, area := range archivedAreas {
		found, err := to.collect(ctx, area)
		if err != nil {
			return err
		}
		maps.Copy(present, found)
	}
	history, err := locktimeout.New(to.store, nil)
	if err != nil {
		return err
	}
	// What blocks applies goes first. It also keeps a sweep from deleting the snapshots, which go last.
	if err := to.mergeHolds(ctx, source); err != nil {
		return err
	}
	if err := to.mergeOpen(ctx, source, present); err != nil {
		return err
	}
	if err := to.mergeArchived(ctx, source.records, present); err != nil {
		return err
	}
	if err := to.dropClosed(ctx, source); err != nil {
		return err
	}
	if err := history.Import(ctx, to.state, from.store, from.state); err != nil {
		return err
	}
	if err := to.mergeLoose(ctx, source.records, combine); err != nil {
		return err
	}
	// Merging may have left old segments, and more runs than are kept. If they stay, nothing is lost.
	_ = (&sweep{Ledger: to, next: time.Now().Add(sweepInterval), spareSnapshots: true}).run(ctx)
	return nil
}

// An export is all that a store has on a state, but for its history of durations.
type export struct {
	holds []Hold
	// ended is as in [holds].
	ended   []string
	open    []Attempt
	records records
}

func (l *Ledger) export(ctx context.Context) (export, error) {
	e := export{records: records{}}
	for _, each := range slices.Backward(l.Identities()) {
		found, err := each.exportOwn(ctx)
		if err != nil {
			return export{}, err
		}
		if each != l {
			// A former identity can stand for several states, so only what blocks this one is taken.
			maps.DeleteFunc(found.records, func(name string, _ json.RawMessage) bool { return !found.isOfIncident(name) })
		}
		e.holds = append(e.holds, found.holds...)
		e.ended = append(e.ended, found.ended...)
		e.open = append(e.open, found.open...)
		maps.Copy(e.records, found.records)
	}
	return e, nil
}

func (l *Ledger) exportOwn(ctx context.Context) (export, error) {
	// Attempts before holds, since an attempt places its hold before it closes.
	open, err := attemptFormat.All(ctx, l.store, l.key(openArea))
	if err != nil {
		return export{}, err
	}
	stored, _, err := holdsFormat.Get(ctx, l.store, l.key("holds"))
	if err != nil {
		return export{}, err
	}
	deployed, err := l.readLoose(ctx, deployedName)
	if err != nil {
		return export{}, err
	}
	e := export{holds: stored.Holds, ended: stored.Ended, open: open, records: batchOf(deployed)}
	for _, area := range append([]string{secretArea, recoveryArea}, archivedAreas...) {
		found, err := l.collect(ctx, area)
		if err != nil {
			return export{}, err
		}
		maps.Copy(e.records, found)
	}
	for name, data := range e.records {
		if err := l.check(name, data); err != nil {
			return export{}, err
		}
	}
	return e, nil
}

func (e export) isOfIncident(name string) bool {
	id := ownerOf(name)
	if areaOf(name) == finishedArea {
		id = path.Base(name)
	}
	return slices.ContainsFunc(e.open, func(a Attempt) bool { return a.ID == id }) ||
		slices.ContainsFunc(e.holds, func(h Hold) bool { return h.RunID == id })
}

// MovedHoldID is the hold that is left in a store that a state's records were moved from. It is never merged.
const MovedHoldID = "store-moved"

// SharesStoreWith reports whether both ledgers are in one store, which may have several names.
func (l *Ledger) SharesStoreWith(ctx context.Context, other *Ledger) (bool, error) {
	key := l.key("check", record.NewID())
	version, err := l.store.Put(ctx, key, []byte("0"), store.Absent)
	if err != nil {
		return false, err
	}
	_, _, err = other.store.Get(ctx, key)
	shared := err == nil
	if errors.Is(err, store.ErrNotFound) {
		err = nil
	}
	return shared, errors.Join(err, l.store.Delete(ctx, key, version))
}

func (l *Ledger) mergeHolds(ctx context.Context, source export) error {
	_, err := holdsFormat.Update(ctx, l.store, l.key("holds"), func(stored *holds) error {
		endedBefore := len(stored.Ended)
		// Records that move back meet their own old copies.
		for _, placement := range source.ended {
			if !slices.Contains(stored.Ended, placement) {
				stored.Ended = append(stored.Ended, placement)
			}
		}
		stored.Holds = slices.DeleteFunc(stored.Holds, func(h Hold) bool { return slices.Contains(source.ended, h.placement()) })
		before := len(stored.Holds)
		for _, hold := range source.holds {
			if hold.ID != MovedHoldID && !hold.isAmong(stored.Holds) && !slices.Contains(stored.Ended, hold.placement()) {
				stored.Holds = append(stored.Holds, hold)
			}
		}
		if len(stored.Holds) == before && len(stored.Ended) == endedBefore {
			return record.ErrUnchanged
		}
		stored.Ended = stored.Ended[max(len(stored.Ended)-keptEnded, 0):]
		slices.SortStableFunc(stored.Holds, func(a, b Hold) int { return a.Since.Compare(b.Since) })
		return nil
	})
	return err
}

// mergeOpen copies the open attempts, and takes their journals out of source, since those stay loose.
func (l *Ledger) mergeOpen(ctx context.Context, source export, present records) error {
	for _, a := range source.open {
		if present[path.Join(finishedArea, a.ID)] != nil {
			continue
		}
		// An attempt with no journal is taken to have changed nothing, so the journal goes first.
		for name, data := range source.records {
			if !isUnder(name, path.Join(journalArea, a.ID)) {
				continue
			}
			if err := l.mergeRecord(ctx, name, data, nil); err != nil {
				return err
			}
			delete(source.records, name)
		}
		_, err := attemptFormat.Update(ctx, l.store, l.key(openArea, a.ID), func(stored *Attempt) error {
			wasSettled := a.Heartbeat == stored.Heartbeat && stored.MayHaveUnsavedWork && !a.MayHaveUnsavedWork
			isNewer := stored.ID == "" || wasSettled || a.Heartbeat > stored.Heartbeat || a.Finished.After(stored.Finished)
			if !isNewer {
				return record.ErrUnchanged
			}
			*stored = a
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// dropClosed deletes the open records of attempts that have finished in the source.
func (l *Ledger) dropClosed(ctx context.Context, source export) error {
	open, err := l.OpenAttempts(ctx)
	for _, a := range open {
		if source.records[path.Join(finishedArea, a.ID)] != nil {
			err = errors.Join(err, l.deleteOpen(ctx, a.ID, store.Absent))
		}
	}
	return err
}

func (l *Ledger) mergeArchived(ctx context.Context, incoming, present records) error {
	batch := records{}
	for name, data := range incoming {
		isNews := present[name] == nil || isProvisional(name, present[name]) && !isProvisional(name, data)
		if isNews && slices.Contains(archivedAreas, areaOf(name)) {
			if present[name] != nil {
				if err := l.check(name, present[name]); err != nil {
					return err
				}
			}
			batch[name] = data
		}
	}
	return l.archive(ctx, batch)
}

func (l *Ledger) mergeLoose(ctx context.Context, incoming records, combine Combine) error {
	for name, data := range incoming {
		var err error
		switch areaOf(name) {
		case secretArea:
			err = l.mergeRecord(ctx, name, data, nil)
		case recoveryArea, deployedName:
			err = l.mergeRecord(ctx, name, data, combine)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *Ledger) mergeRecord(ctx context.Context, name string, data []byte, combine Combine) error {
	merged := data
	expected := store.Absent
	for {
		_, err := l.store.Put(ctx, l.keyOf(name), merged, expected)
		switch {
		case err == nil, errors.Is(err, store.ErrConflict) && combine == nil:
			return nil
		case !errors.Is(err, store.ErrConflict):
			return fmt.Errorf("writing %s to the store: %w", l.keyOf(name), err)
		}
		stored, err := l.readLoose(ctx, name)
		if err != nil {
			return err
		}
		merged = data
		expected = store.Absent
		if len(stored) == 0 {
			continue
		}
		if !bytes.Equal(stored[0].data, data) {
			merged, err = combine(name, data, stored[0].data)
		}
		if err != nil || bytes.Equal(merged, stored[0].data) {
			return err
		}
		expected = stored[0].version
	}
}

var receiptFormat = record.Format[receipt]{Kind: "carried-over", Version: 1}

// A receipt says that a store's records on a state were carried over, as they then were.
type receipt struct {
	Digest string    `json:"digest"`
	Time   time.Time `json:"time"`
}

// CarryOver is [Merge] from a store on this machine that the state no longer uses. If that is final, it leaves a
// receipt there. It makes no request to the destination unless there are records that no receipt covers.
func CarryOver(ctx context.Context, from, to *Ledger, combine Combine, final bool) (carried bool, err error) {
	digest, err := from.digest(ctx)
	if err != nil || digest == "" {
		return false, err
	}
	last, version, err := receiptFormat.Get(ctx, from.store, from.key("carried"))
	if err != nil || last.Digest == digest {
		return false, err
	}
	if err := Merge(ctx, from, to, combine); err != nil {
		return false, err
	}
	if !final {
		return true, nil
	}
	// Without a receipt the next call merges again, which is only slower. The old directory may be read-only.
	_, _ = receiptFormat.Put(ctx, from.store, from.key("carried"), receipt{Digest: digest, Time: time.Now().UTC()}, version)
	return true, nil
}

// digest changes when a record is added, or one changes that can block applies. It is "" if there are none.
func (l *Ledger) digest(ctx context.Context) (string, error) {
	var inventory []string
	for _, each := range l.Identities() {
		changing := []string{"holds", "history", "archive", deployedName}
		for _, area := range append([]string{openArea, secretArea, recoveryArea}, archivedAreas...) {
			names, err := each.listLoose(ctx, area)
			if err != nil {
				return "", err
			}
			inventory = append(inventory, names...)
			if area == openArea {
				changing = append(changing, names...)
			}
		}
		loose, err := each.readLoose(ctx, changing...)
		if err != nil {
			return "", err
		}
		for _, r := range loose {
			inventory = append(inventory, r.name, string(r.version))
		}
	}
	if len(inventory) == 0 {
		return "", nil
	}
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", inventory))), nil
}
