package ledger

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/store"
)

var segmentFormat = record.Format[packed]{Kind: "archive-segment", Version: 1}

// packed is [records] with each one compressed alone, so that merging segments unpacks nothing.
type packed map[string][]byte

// A segment is the index's entry for an object full of records, which never changes.
type segment struct {
	// Name starts with the generation that the segment was written for.
	Name  string `json:"name"`
	Group string `json:"group"`
	Size  int    `json:"size"`
	// Credit is for [firstToMerge].
	Credit int `json:"credit,omitempty"`
	// Ranges has the first and the last name in each area.
	Ranges map[string][2]string `json:"ranges"`
}

// Each group has its own segments, so that listing runs downloads no logs, and the audit trail is not
// rewritten with them.
var groups = []struct {
	name     string
	areas    []string
	segments int
}{
	{"runs", []string{runArea, finishedArea}, 2},
	{"details", []string{journalArea, logArea}, 3},
	{"trail", []string{auditArea, planArea}, 2},
}

// errMerged means that the segments have changed since the index was read.
var errMerged = fmt.Errorf("the archive's segments were merged: %w", store.ErrConflict)

func (s segment) mayHave(prefix string) bool {
	names, found := s.Ranges[areaOf(prefix)]
	return found && names[1] >= prefix && (names[0] <= prefix || strings.HasPrefix(names[0], prefix))
}

func (x *index) hasSegment(name string) bool {
	return slices.ContainsFunc(x.Segments, func(s segment) bool { return s.Name == name })
}

func (l *Ledger) readSegment(ctx context.Context, name string) (record.Copy[packed], error) {
	l.cache.mu.Lock()
	contents := l.cache.segments[name]
	l.cache.mu.Unlock()
	if contents.Value != nil {
		return contents, nil
	}
	value, version, err := segmentFormat.Get(ctx, l.store, l.key(segmentArea, name))
	if err != nil {
		return contents, err
	}
	if version == store.Absent {
		return contents, l.whyMissing(ctx, name)
	}
	contents = record.Copy[packed]{Value: value, Version: version}
	l.cache.mu.Lock()
	defer l.cache.mu.Unlock()
	l.cache.segments[name] = contents
	return contents, nil
}

func (l *Ledger) whyMissing(ctx context.Context, name string) error {
	x, err := l.readIndex(ctx)
	switch {
	case err != nil:
		return err
	case x.hasSegment(name):
		err = fmt.Errorf("it names %s, which is missing: %w", l.key(segmentArea, name), store.ErrCorrupt)
		return &store.RecordError{Key: l.key("archive"), Err: err}
	}
	return errMerged
}

// roll moves the index's inline records, and batch, to segments.
func (l *Ledger) roll(ctx context.Context, batch records) error {
	for {
		if err := l.tryRoll(ctx, batch); !errors.Is(err, errMerged) {
			return err
		}
	}
}

// tryRoll writes new segments, and then names them in the index. Until then nobody reads them.
func (l *Ledger) tryRoll(ctx context.Context, batch records) error {
	before, err := l.readIndex(ctx)
	if err != nil {
		return err
	}
	next := before.clone()
	next.add(batch)
	next.Generation++
	var segments []segment
	for _, group := range groups {
		old := slices.DeleteFunc(slices.Clone(before.Segments), func(s segment) bool { return s.Group != group.name })
		fresh := maps.Clone(next.Records)
		maps.DeleteFunc(fresh, func(name string, _ json.RawMessage) bool { return !slices.Contains(group.areas, areaOf(name)) })
		if len(fresh) > 0 {
			first := firstToMerge(old, group.segments)
			merged, err := l.writeSegment(ctx, &next, old[first:], fresh)
			if err != nil {
				return err
			}
			merged.Group = group.name
			old = append(old[:first], merged)
		}
		segments = append(segments, old...)
	}
	var lostRace bool
	err = l.updateIndex(ctx, func(x *index) error {
		lostRace = x.Generation != before.Generation
		if lostRace {
			return record.ErrUnchanged
		}
		x.Segments = segments
		x.Generation = next.Generation
		maps.DeleteFunc(x.Records, func(name string, data json.RawMessage) bool { return bytes.Equal(data, before.Records[name]) })
		for name := range batch {
			x.list(name)
		}
		return nil
	})
	if err == nil && lostRace {
		return errMerged
	}
	return err
}

// firstToMerge returns where the segments begin that the next records are merged with. Always merging
// into the newest would rewrite more and more, and always merging all would rewrite everything. So a
// segment is rewritten once as many bytes have been spent on those after it as it has itself.
func firstToMerge(segments []segment, limit int) int {
	if len(segments) < limit {
		return len(segments)
	}
	spent := math.MaxInt
	for _, s := range segments {
		spent = min(spent, s.Size-s.Credit)
	}
	for i := range segments {
		segments[i].Credit += spent
	}
	return slices.IndexFunc(segments, func(s segment) bool { return s.Credit >= s.Size })
}

// writeSegment stores what x still keeps of the old segments and the fresh records.
func (l *Ledger) writeSegment(ctx context.Context, x *index, old []segment, fresh records) (segment, error) {
	contents := packed{}
	for _, s := range old {
		stored, err := l.readSegment(ctx, s.Name)
		if err != nil {
			return segment{}, err
		}
		maps.Copy(contents, stored.Value)
	}
	maps.Copy(contents, compress(fresh))
	maps.DeleteFunc(contents, func(name string, _ []byte) bool { return !x.keeps(name) })

	s := segment{Name: segmentName(x.Generation, record.NewID()), Ranges: map[string][2]string{}}
	for _, name := range slices.Sorted(maps.Keys(contents)) {
		s.Size += len(name) + len(contents[name])
		s.Ranges[areaOf(name)] = [2]string{cmp.Or(s.Ranges[areaOf(name)][0], name), name}
	}
	return s, putOnce(ctx, l.store, segmentFormat, l.key(segmentArea, s.Name), contents)
}

// deleteOldSegments deletes those that were merged, or written by a roll that failed. One that is meant for
// the generation after x may be about to join the index. If it is old, skipping that generation rules that out.
func (l *Ledger) deleteOldSegments(ctx context.Context, x index) error {
	names, err := l.listLoose(ctx, segmentArea)
	if err != nil {
		return err
	}
	isAbandoned := func(name string) bool {
		old := segmentName(x.Generation+1, record.IDAt(time.Now().Add(-abandonedAfter), [6]byte{}))
		return x.mayGet(path.Base(name)) && path.Base(name) < old
	}
	if slices.ContainsFunc(names, isAbandoned) {
		err := l.updateIndex(ctx, func(latest *index) error {
			latest.Generation = max(latest.Generation, x.Generation+1)
			return nil
		})
		if err != nil {
			return err
		}
		x = l.cache.lastIndex().Value
	}
	return forEach(ctx, names, func(ctx context.Context, _ int, name string) error {
		if x.mayGet(path.Base(name)) || x.hasSegment(path.Base(name)) {
			return nil
		}
		return segmentFormat.DeleteFrom(ctx, l.store, l.keyOf(name), l.cache.takeVersion(path.Base(name)))
	})
}

func segmentName(generation int, id string) string { return fmt.Sprintf("%08d-%s", generation, id) }

// mayGet reports whether a segment is meant for a later generation.
func (x *index) mayGet(name string) bool { return name >= segmentName(x.Generation+1, "") }

// takeVersion forgets a segment, and returns its version if it was read.
func (c *cache) takeVersion(name string) store.Version {
	c.mu.Lock()
	defer c.mu.Unlock()
	version := c.segments[name].Version
	delete(c.segments, name)
	return version
}

func compress(plain records) packed {
	contents := packed{}
	w := gzip.NewWriter(nil)
	for name, data := range plain {
		var compressed bytes.Buffer
		w.Reset(&compressed)
		_, _ = w.Write(data) // a buffer cannot fail
		_ = w.Close()
		contents[name] = compressed.Bytes()
	}
	return contents
}

func decompress(compressed []byte) ([]byte, error) {
	r, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}
