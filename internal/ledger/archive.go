package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tfsafe/tfsafe/internal/backend/locator"
	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/store"
)

// Terraform lists every object beside a state, so a quiet state must have few. A record is loose, an
// object of its own, only while it is in use. Then it moves to the archive: one index that has the
// latest records inline, and names a few segments that have the rest (see segment.go).
//
// A record is in the archive before its loose copy is deleted. So a reader that looks at the loose
// records first, and then at the index, misses none. It has each only once because it goes by name.

var indexFormat = record.Format[index]{Kind: "archive", Version: 1}

// The areas of the store that hold several records for a state.
const (
	openArea     = "open"
	finishedArea = "finished"
	journalArea  = "journals"
	runArea      = "calls"
	logArea      = "logs"
	auditArea    = "audit"
	planArea     = "plans"
	secretArea   = "secrets"
	segmentArea  = "segments"
)

const (
	// inlineLimit is how many bytes of records the index gathers before they go to segments. A run writes
	// the index twice, so it has to stay small.
	inlineLimit = 128 << 10
	// noteTimeout bounds a write to the index that nothing depends on.
	noteTimeout = 2 * time.Second
)

// records are stored records, each in its own envelope, by name. A name is a key without the state's
// part, such as "audit/ID".
type records map[string]json.RawMessage

func (r records) size() (bytes int) {
	for name, data := range r {
		bytes += len(name) + len(data)
	}
	return bytes
}

type index struct {
	Locator locator.Locator `json:"locator,omitzero"`
	Records records         `json:"records,omitempty"`
	// Kept has the sorted IDs under "finished", "calls/apply" and "calls/plan". A record that was taken off
	// its list may stay in a segment until that is next merged.
	Kept map[string][]string `json:"kept,omitempty"`
	// Segments are oldest first. Generation rises whenever they change.
	Segments   []segment `json:"segments,omitempty"`
	Generation int       `json:"generation,omitempty"`
	// Snapshots has the versions of the copies of the state, so that they can be deleted unread.
	Snapshots map[string]store.Version `json:"snapshots,omitempty"`
	// NextSweep is when to look for loose records again.
	NextSweep time.Time `json:"next_sweep,omitzero"`
}

// clone returns a copy to change. The lists in Kept are replaced, never changed in place.
func (x index) clone() index {
	x.Records = cloneMap(x.Records)
	x.Kept = cloneMap(x.Kept)
	x.Snapshots = cloneMap(x.Snapshots)
	x.Segments = slices.Clone(x.Segments)
	return x
}

func cloneMap[M ~map[string]V, V any](m M) M {
	clone := make(M, len(m))
	maps.Copy(clone, m)
	return clone
}

// add puts records in the index. A provisional one replaces nothing, since its owner may have just
// archived the final one.
func (x *index) add(batch records) {
	for name, data := range batch {
		if !x.keeps(name) || !isListed(name) || !isProvisional(name, data) {
			x.Records[name] = data
		}
		x.list(name)
	}
}

func (x *index) list(name string) {
	if !isListed(name) {
		return
	}
	folder := path.Dir(name)
	if i, found := slices.BinarySearch(x.Kept[folder], path.Base(name)); !found {
		x.Kept[folder] = slices.Insert(slices.Clone(x.Kept[folder]), i, path.Base(name))
	}
}

// keeps reports whether the archive would still keep a record with this name.
func (x *index) keeps(name string) bool {
	area, rest, _ := strings.Cut(name, "/")
	id, _, _ := strings.Cut(rest, "/")
	switch area {
	case finishedArea, runArea:
		return slices.Contains(x.Kept[path.Dir(name)], path.Base(name))
	case logArea:
		return x.keeps(runName(ToApply, id)) || x.keeps(runName(ToPlan, id))
	case journalArea:
		// By age, since an attempt that was taken to be over may come back and need its journal.
		finished := x.Kept[finishedArea]
		return len(finished) < KeptRuns || id >= finished[0]
	}
	return true
}

func areaOf(name string) string {
	area, _, _ := strings.Cut(name, "/")
	return area
}

func isListed(name string) bool { return areaOf(name) == finishedArea || areaOf(name) == runArea }

func isUnder(name, prefix string) bool { return name == prefix || strings.HasPrefix(name, prefix+"/") }

// isProvisional reports whether a record gives way to any other with its name: a run or an attempt
// that has not reported its end, or the use of a plan that was given back.
func isProvisional(name string, data []byte) bool {
	var stored struct {
		Data struct {
			Finished time.Time `json:"finished"`
			RunID    string    `json:"run_id"`
		} `json:"data"`
	}
	switch {
	case isListed(name):
		return json.Unmarshal(data, &stored) == nil && stored.Data.Finished.IsZero()
	case areaOf(name) == planArea:
		return json.Unmarshal(data, &stored) == nil && stored.Data.RunID == ""
	}
	return false
}

// A cache has the index as it was last read or written, and the segments of it that were read.
type cache struct {
	mu       sync.Mutex
	index    *record.Copy[index]
	segments map[string]record.Copy[packed]
}

func (c *cache) setIndex(latest record.Copy[index]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.index = &latest
	for name, contents := range c.segments {
		if !latest.Value.hasSegment(name) {
			c.segments[name] = record.Copy[packed]{Version: contents.Version} // enough to delete it
		}
	}
}

// lastIndex returns a copy, or nil.
func (c *cache) lastIndex() *record.Copy[index] {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.index == nil {
		return nil
	}
	return &record.Copy[index]{Value: c.index.Value.clone(), Version: c.index.Version}
}

func (l *Ledger) readIndex(ctx context.Context) (index, error) {
	x, version, err := indexFormat.Get(ctx, l.store, l.key("archive"))
	if err == nil {
		l.cache.setIndex(record.Copy[index]{Value: x, Version: version})
	}
	return x.clone(), err
}

// updateIndex may call change more than once, and the first time on an outdated index.
func (l *Ledger) updateIndex(ctx context.Context, change func(*index) error) error {
	latest, err := indexFormat.UpdateFrom(ctx, l.store, l.key("archive"), l.cache.lastIndex(), func(x *index) error {
		*x = x.clone()
		if !l.locator.IsZero() {
			x.Locator = l.locator
		}
		return change(x)
	})
	if err == nil {
		l.cache.setIndex(latest)
	}
	return err
}

// isLarge reports whether a batch is more than a run adds to the index as it ends.
func (l *Ledger) isLarge(batch records) bool { return batch.size() > l.inlineLimit/2 }

// archive adds a batch of any size.
func (l *Ledger) archive(ctx context.Context, batch records) error {
	switch {
	case len(batch) == 0:
		return nil
	case l.isLarge(batch):
		return l.roll(ctx, batch)
	}
	return l.updateIndex(ctx, func(x *index) error {
		x.add(batch)
		return nil
	})
}

// archived returns the archive's records under prefix, which may be a whole name.
func (l *Ledger) archived(ctx context.Context, prefix string) (records, error) {
	for {
		x, err := l.readIndex(ctx)
		if err != nil {
			return nil, err
		}
		found, err := l.search(ctx, &x, prefix)
		if !errors.Is(err, errMerged) {
			return found, err
		}
	}
}

// search is [Ledger.archived] for an index that was read already. It may return errMerged.
func (l *Ledger) search(ctx context.Context, x *index, prefix string) (records, error) {
	found := records{}
	for name, data := range x.Records {
		if isUnder(name, prefix) && x.keeps(name) {
			found[name] = data
		}
	}
	isOneRecord := isListed(prefix) && prefix != areaOf(prefix)
	if found[prefix] != nil || isOneRecord && !x.keeps(prefix) {
		return found, nil
	}
	for _, s := range slices.Backward(x.Segments) {
		if !s.mayHave(prefix) {
			continue
		}
		contents, err := l.readSegment(ctx, s.Name)
		if err != nil {
			return nil, err
		}
		for name, compressed := range contents.Value {
			if !isUnder(name, prefix) || !x.keeps(name) || found[name] != nil {
				continue
			}
			found[name], err = decompress(compressed)
			if err != nil {
				return nil, &store.RecordError{Key: l.key(segmentArea, s.Name), Err: store.ErrCorrupt}
			}
		}
	}
	return found, nil
}

// A looseRecord is one that is an object of its own.
type looseRecord struct {
	name string
	data []byte
	// version is [store.Absent] if it is not known.
	version store.Version
}

func batchOf(loose []looseRecord) records {
	batch := records{}
	for _, r := range loose {
		batch[r.name] = r.data
	}
	return batch
}

// listLoose returns the names of the loose records under prefix.
func (l *Ledger) listLoose(ctx context.Context, prefix string) ([]string, error) {
	keys, err := l.store.List(ctx, l.keyOf(prefix))
	if err != nil {
		return nil, fmt.Errorf("listing %s in the store: %w", l.keyOf(prefix), err)
	}
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = prefix + strings.TrimPrefix(key, l.keyOf(prefix))
	}
	return names, nil
}

// readLoose leaves out the records that are missing.
func (l *Ledger) readLoose(ctx context.Context, names ...string) ([]looseRecord, error) {
	loose := make([]looseRecord, len(names))
	err := forEach(ctx, names, func(ctx context.Context, i int, name string) error {
		data, version, err := l.store.Get(ctx, l.keyOf(name))
		switch {
		case err == nil:
			loose[i] = looseRecord{name, data, version}
		case !errors.Is(err, store.ErrNotFound):
			return fmt.Errorf("reading %s from the store: %w", l.keyOf(name), err)
		}
		return nil
	})
	return slices.DeleteFunc(loose, func(r looseRecord) bool { return r.name == "" }), err
}

// deleteLoose spares a record that has changed since it was read.
func (l *Ledger) deleteLoose(ctx context.Context, loose []looseRecord) error {
	return forEach(ctx, loose, func(ctx context.Context, _ int, r looseRecord) error {
		err := l.store.Delete(ctx, l.keyOf(r.name), r.version)
		if errors.Is(err, store.ErrConflict) {
			l.MarkUntidy()
			return nil
		}
		return err
	})
}

// dropArchived deletes the loose copies of what was just archived. Readers do not mind one that stays.
func (l *Ledger) dropArchived(ctx context.Context, loose []looseRecord) {
	if l.deleteLoose(ctx, loose) != nil {
		l.MarkUntidy()
	}
}

// archiveIfSmall adds a batch to the index, unless it is large or the index is unreadable. The caller
// then leaves the records loose, for neither should keep a run from ending.
func (l *Ledger) archiveIfSmall(ctx context.Context, batch records) (archived bool, err error) {
	if l.isLarge(batch) {
		return false, nil
	}
	err = l.archive(ctx, batch)
	if _, unreadable := errors.AsType[*store.RecordError](err); unreadable {
		return false, nil
	}
	return err == nil, err
}

// collect returns every record under prefix, loose or archived.
func (l *Ledger) collect(ctx context.Context, prefix string) (records, error) {
	names, err := l.listLoose(ctx, prefix)
	if err != nil {
		return nil, err
	}
	loose, err := l.readLoose(ctx, withoutRequests(names)...)
	if err != nil {
		return nil, err
	}
	return l.withArchived(ctx, prefix, loose)
}

// withArchived adds the archive's records under prefix to the loose ones, which were read first.
func (l *Ledger) withArchived(ctx context.Context, prefix string, loose []looseRecord) (records, error) {
	all, err := l.archived(ctx, prefix)
	if err != nil {
		return nil, err
	}
	for _, r := range loose {
		if archived := all[r.name]; archived == nil || !isProvisional(r.name, r.data) || isProvisional(r.name, archived) {
			all[r.name] = r.data
		}
	}
	return all, nil
}

// find reads one record, loose or archived. A missing one is the zero T.
func find[T any](ctx context.Context, l *Ledger, format record.Format[T], name string) (value T, err error) {
	loose, err := l.readLoose(ctx, name)
	if err != nil {
		return value, err
	}
	found, err := l.withArchived(ctx, name, loose)
	if err != nil || found[name] == nil {
		return value, err
	}
	return format.Decode(l.keyOf(name), found[name])
}

// findAll reads every record under prefix, in the order of their names.
func findAll[T any](ctx context.Context, l *Ledger, format record.Format[T], prefix string) ([]T, error) {
	found, err := l.collect(ctx, prefix)
	if err != nil {
		return nil, err
	}
	return decodeAll(l, format, found)
}

func decodeAll[T any](l *Ledger, format record.Format[T], found records) ([]T, error) {
	values := make([]T, 0, len(found))
	for _, name := range slices.Sorted(maps.Keys(found)) {
		value, err := format.Decode(l.keyOf(name), found[name])
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, nil
}

// check returns an error unless this release can read the record. Any other is neither moved nor deleted.
func (l *Ledger) check(name string, data []byte) (err error) {
	key := l.keyOf(name)
	switch areaOf(name) {
	case openArea, finishedArea:
		_, err = attemptFormat.Decode(key, data)
	case journalArea:
		_, err = journalFormat.Decode(key, data)
	case runArea:
		_, err = runFormat.Decode(key, data)
	case logArea:
		_, err = logFormat.Decode(key, data)
	case auditArea:
		_, err = auditFormat.Decode(key, data)
	case planArea:
		_, err = useFormat.Decode(key, data)
	case secretArea:
		if path.Base(name) == namesLeaf {
			_, err = NamesFormat.Decode(key, data)
		} else {
			_, err = snapshotFormat.Decode(key, data)
		}
	}
	return err
}
