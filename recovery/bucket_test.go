package recovery_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/recovery"
	"github.com/tfsafe/tfsafe/statelock"
)

// A bucket lists a site's past writes, as a versioned bucket would. The command
// line's runbook test does the same on an emulated S3.
type bucket struct {
	mu       sync.Mutex
	versions []statelock.StateVersion
	failure  error
	traffic  meter
	// onWrite, if set, runs before each write lands.
	onWrite func()
}

func (s *site) keepVersions() *bucket {
	b := &bucket{}
	s.backend.Intercept(b.intercept)
	return b
}

func (b *bucket) intercept(method string, body []byte) int {
	if method == http.MethodPost {
		if b.onWrite != nil {
			b.onWrite()
		}
		b.put(body)
	}
	return 0
}

func (b *bucket) put(data []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	download := func(context.Context) (io.ReadCloser, error) {
		return io.NopCloser(io.TeeReader(bytes.NewReader(data), &b.traffic)), nil
	}
	b.versions = append(b.versions, statelock.StateVersion{ID: fmt.Sprint("v", len(b.versions)+1), Modified: time.Now().UTC(), Download: download})
}

// A meter counts bytes.
type meter struct{ atomic.Int64 }

func (m *meter) Write(data []byte) (int, error) {
	m.Add(int64(len(data)))
	return len(data), nil
}

func (b *bucket) ListVersions(_ context.Context, from, _ time.Time) ([]statelock.StateVersion, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	first, _ := slices.BinarySearchFunc(b.versions, from, func(v statelock.StateVersion, t time.Time) int { return v.Modified.Compare(t) })
	return slices.Clone(b.versions[max(first-1, 0):]), b.failure
}

// options returns those of an engineer who can read the bucket.
func (b *bucket) options() recovery.Options {
	opts := recovery.Options{By: "on-call"}
	opts.Runner.Inspector = func(ctx context.Context, backend *statelock.Backend) (statelock.Inspector, error) {
		inspector, err := statelock.Open(ctx, backend)
		return struct {
			statelock.Inspector
			statelock.VersionBrowser
		}{inspector, b}, err
	}
	return opts
}

// overlap has bare Terraform apply each side's targets from the same state, as two
// writers do when one has lost its lock. The second side's write is the last.
func (s *site) overlap(first, second func()) {
	base := s.backend.State()
	first()
	s.backend.SetState(base)
	second()
}

func applying(stack *testlab.Stack, names ...string) func() {
	args := []string{"apply", "-auto-approve"}
	for _, name := range names {
		args = append(args, "-target=terraform_data."+name)
	}
	return func() {
		stack.Env = append(stack.Env, "TF_STATE_PERSIST_INTERVAL="+saveEach)
		stack.Terraform(args...)
	}
}

// entries returns each entry of a state document, by resource name, without package recovery.
func (s *site) entries(document []byte) map[string]any {
	var state struct {
		Resources []struct {
			Name      string
			Instances []any
		}
	}
	check(s.t, json.Unmarshal(document, &state))
	entries := map[string]any{}
	for _, r := range state.Resources {
		entries[r.Name] = r.Instances
	}
	return entries
}

func changesOf(merged *recovery.Merged) (changes []string) {
	for _, change := range merged.Changes {
		changes = append(changes, fmt.Sprint(change.Action, " ", change.Address))
	}
	return changes
}

func kindsOf(report *recovery.Report) (kinds []recovery.DoubtKind) {
	for _, doubt := range report.Doubts {
		kinds = append(kinds, doubt.Kind)
	}
	return kinds
}
