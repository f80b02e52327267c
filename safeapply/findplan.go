package safeapply

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/manifest"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/tfcli"
)

// FindPlan is [LoadPlan] for a plan that may have travelled without its manifest. That is then looked
// for by the plan's digest, among the runs that the store keeps for the runner's state.
func (r *Runner) FindPlan(ctx context.Context, path string) (*Plan, error) {
	plan, missing := LoadPlan(path)
	if !errors.Is(missing, ErrNoManifest) {
		return plan, missing
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading the plan: %w", err)
	}
	out := r.newReporter()
	defer out.drain(ctx) //nolint:errcheck // there is no result to put it in
	c, err := r.openFor(ctx, out, toReadRecords)
	if err != nil {
		return nil, err
	}
	defer c.session.Close()
	found, err := c.manifestsOf(ctx, tfcli.Digest(data))
	if err != nil || len(found) == 0 {
		return nil, cmp.Or(err, missing)
	}
	m, err := strictestOf(found)
	if err != nil {
		return nil, err
	}
	plan = newPlan(m, path, data)
	plan.fromStore = true
	return plan, nil
}

// noteManifest has a saved plan's manifest kept with its run.
func (rn *run) noteManifest(plan *Plan) {
	if data, err := manifest.Encode(plan.manifest); err == nil && plan.path != "" {
		rn.tracker.Update(func(entry *ledger.Run) { entry.Manifest = data })
	}
}

// keepManifest lists a run that was not listed, now that it is over, if it saved a plan.
func (rn *run) keepManifest(ctx context.Context, plan *Plan, failure error) {
	if plan == nil || plan.path == "" {
		return
	}
	rn.tracker, _ = rn.list(ctx, rn.job.Change, false) // only a supervised run's can fail
	rn.notePlan(plan)
	rn.noteManifest(plan)
	_ = rn.tracker.Open(ctx, rn.session.Ledger) // so that it is archived as it ends, which reports a failure
	var result *Result
	if failure == nil {
		result = &Result{Outcome: Planned, Plan: plan}
	}
	rn.recordEnd(ctx, result, failure)
}

// manifestsOf returns the manifests of the plans with this digest, newest first.
func (c *call) manifestsOf(ctx context.Context, digest string) (found []manifest.Manifest, _ error) {
	runs, err := c.session.Ledger.Runs(ctx)
	if err != nil {
		return nil, err
	}
	for _, run := range runs {
		if !bytes.Contains(run.Manifest, []byte(digest)) {
			continue
		}
		m, err := manifest.Decode("of run "+plain.Line(run.ID), run.Manifest)
		if err != nil {
			return nil, explainManifest(err)
		}
		if m.Digest == digest {
			found = append(found, m)
		}
	}
	return found, nil
}

// Two plans in a row are often the same bytes, and the file may be either. So it is held to what each was made under.
func strictestOf(manifests []manifest.Manifest) (manifest.Manifest, error) {
	m := manifests[0]
	for _, other := range manifests[1:] {
		if other.State != m.State || other.Change != m.Change || other.Commit != m.Commit {
			return m, refusePlan(ErrNoManifest, "plans for different states, changes or commits have these same bytes; bring its %s file along", manifest.Suffix)
		}
		m.Refused = cmp.Or(m.Refused, other.Refused)
		m.Files = slices.Concat(m.Files, other.Files)
		m.Upstream = slices.Concat(m.Upstream, other.Upstream)
		if other.MaxAge > 0 && (m.MaxAge == 0 || other.Created.Add(other.MaxAge).Before(m.Created.Add(m.MaxAge))) {
			m.Created = other.Created
			m.MaxAge = other.MaxAge
		}
	}
	return m, nil
}
