package chaos

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
)

// A result is one schedule's line in the results file.
type result struct {
	Seed uint64 `json:"seed"`
	// Broken are the checks that failed, or the reason why none could be made.
	Broken string `json:"broken,omitempty"`
	// Facts name what the schedule had and what happened, once for each time.
	Facts []string `json:"facts"`
}

// results are kept in a file if they have a path, so that a later batch can go on from them.
type results struct {
	path   string
	mu     sync.Mutex
	bySeed map[uint64]result
}

func loadResults(t *testing.T, path string) *results {
	r := &results{path: path, bySeed: map[uint64]result{}}
	data, err := os.ReadFile(path)
	if !errors.Is(err, fs.ErrNotExist) {
		must(t, err)
	}
	for line := range strings.Lines(string(data)) {
		var each result
		if !strings.HasSuffix(line, "\n") { // a crash cut it short
			must(t, os.Truncate(path, int64(len(data)-len(line))))
			break
		}
		must(t, json.Unmarshal([]byte(line), &each))
		r.bySeed[each.Seed] = each
	}
	return r
}

func (r *results) add(each result, transcript func() string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.bySeed[each.Seed] = each
	if r.path == "" {
		return nil
	}
	if each.Broken != "" {
		if err := os.WriteFile(fmt.Sprintf("%s.seed-%d.log", r.path, each.Seed), []byte(each.Broken+"\n\n"+transcript()), 0o600); err != nil {
			return err
		}
	}
	file, err := os.OpenFile(r.path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(each), file.Sync(), file.Close())
}

func (r *results) broken() (seeds []uint64) {
	for _, seed := range slices.Sorted(maps.Keys(r.bySeed)) {
		if r.bySeed[seed].Broken != "" {
			seeds = append(seeds, seed)
		}
	}
	return seeds
}
