package safeapply

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/manifest"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// A Plan is a saved plan and what its manifest says. Its fields are for
// reading: changing them changes nothing that is checked or applied.
type Plan struct {
	// ID is random, since two plans in a row are often the same bytes.
	ID string `json:"id"`
	// Path is empty for a plan that is only in memory.
	Path string `json:"path,omitempty"`
	// Digest is the plan file's SHA-256, in hex.
	Digest string          `json:"digest"`
	State  statelock.State `json:"state"`
	// Version is the product and release that made it, such as "OpenTofu 1.11.5".
	Version string    `json:"version"`
	Change  string    `json:"change,omitempty"`
	Created time.Time `json:"created"`
	Summary Summary   `json:"summary"`
	// Commit is what was checked out, if that is known. Uncommitted says that files differed from it.
	Commit      string `json:"commit,omitempty"`
	Uncommitted bool   `json:"uncommitted,omitempty"`
	// Bind and After are as in [PlanOptions].
	Bind  []string   `json:"bind,omitempty"`
	After []Upstream `json:"after,omitempty"`
	// Selection is the flags that chose what it covers, such as -target=ADDRESS, in order.
	Selection []string `json:"-"`
	// Refused is set if the plan broke the policy when it was made. It can then never be applied.
	Refused Refusal `json:"refused,omitempty"`

	// StateLost is set by [Runner.Plan] if the state is no longer the one that was deployed. It is the hold that an apply would meet.
	StateLost *Hold `json:"state_lost,omitempty"`
	// DuringApply is set with [PlanOptions.NoLock], if another write was seen to be under way. False proves nothing.
	DuringApply bool `json:"during_apply,omitempty"`

	// OutputErr is as in [Result].
	OutputErr error `json:"-"`

	manifest manifest.Manifest
	path     string
	// A closure, so that printing a Plan cannot show the secrets in its bytes.
	bytes func() []byte
	// tf can render the plan. It is nil until a Runner has seen it.
	tf *tfcli.CLI
	// fromStore marks a plan that has no manifest beside it.
	fromStore bool
	// private marks a plan that only the Run that made it may apply.
	private bool
	// justPlanned marks a plan in the hands of the Run that made it.
	justPlanned bool
	approver    string
}

// SetApprover names whoever approved the plan, for the audit trail. Call it in [Options.Approve],
// or before [Runner.Apply] or [Runner.Start]. The name is not saved with the plan, excuses no
// check, and is not authenticated.
func (p *Plan) SetApprover(name string) { p.approver = strings.TrimSpace(name) }

func newPlan(m manifest.Manifest, path string, data []byte) *Plan {
	p := &Plan{
		ID: m.ID, Path: path, Digest: m.Digest, State: m.State, Version: m.Version, Change: m.Change, Created: m.Created,
		Summary: summaryOf(m.Summary), Selection: slices.Clone(m.Selection),
		Commit: m.Commit, Uncommitted: m.Uncommitted != "",

		manifest: m, path: path, bytes: func() []byte { return data },
	}
	for _, f := range m.Files {
		p.Bind = append(p.Bind, f.Path)
	}
	for _, u := range m.Upstream {
		p.After = append(p.After, upstreamOf(u))
	}
	if m.Refused != nil {
		p.Refused = Refusal(m.Refused.Reason)
	}
	return p
}

// LoadPlan reads a plan that [Runner.Plan] saved, and the manifest beside it.
// It returns a [PlanError] unless they belong together.
func LoadPlan(path string) (*Plan, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading the plan: %w", err)
	}
	m, err := manifest.Read(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, refusePlan(ErrNoManifest, "%s has no manifest; save it through tfsafe, and keep %s beside it", path, filepath.Base(path)+manifest.Suffix)
	case err != nil:
		return nil, explainManifest(err)
	case m.Digest != tfcli.Digest(data):
		return nil, refusePlan(ErrPlanAltered, "%s is not the file that its manifest describes; copy both again, or plan again", path)
	}
	return newPlan(m, path, data), nil
}

func explainManifest(err error) error {
	switch {
	case errors.Is(err, store.ErrNewerFormat):
		return refusePlan(ErrOtherVersion, "%w", err)
	case errors.Is(err, manifest.ErrDamaged):
		return refusePlan(ErrPlanAltered, "%w; copy it again unchanged, or plan again", err)
	}
	return err
}

// reload returns a copy that the caller has not touched, checked against the files as they are now.
func (p *Plan) reload() (*Plan, error) {
	current, err := p.reread()
	if err == nil {
		current.approver = p.approver
	}
	return current, err
}

func (p *Plan) reread() (*Plan, error) {
	switch {
	case p == nil || p.bytes == nil:
		return nil, refusePlan(ErrNoManifest, "only a plan from Runner.Plan or LoadPlan can be applied")
	case p.private:
		return nil, refusePlan(ErrPlanUsed, "this plan belongs to the run that made it; plan again")
	case p.path == "" || p.fromStore:
		return newPlan(p.manifest, p.path, p.bytes()), nil
	}
	current, err := LoadPlan(p.path)
	if err == nil && (current.ID != p.manifest.ID || current.Digest != p.manifest.Digest) {
		return nil, refusePlan(ErrPlanAltered, "%s now holds another plan; load and review that one", p.path)
	}
	return current, err
}
