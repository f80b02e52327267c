// Package manifest is the file beside a saved plan that says what the plan
// does and what it rests on: its state, commit, side files and upstream outputs.
package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/tfsafe/tfsafe/changelock"
	"github.com/tfsafe/tfsafe/internal/durable"
	"github.com/tfsafe/tfsafe/internal/git"
	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

// Suffix is added to a plan's path.
const Suffix = ".tfsafe.json"

// ErrDamaged means that a manifest is not as it was written.
var ErrDamaged = errors.New("edited, damaged or saved in another encoding")

// A Manifest says what Terraform's plan file does not, or not readably.
type Manifest struct {
	ID           string                `json:"id"`
	Digest       string                `json:"digest"`
	State        statelock.State       `json:"state"`
	Version      string                `json:"version"`
	Dependencies string                `json:"dependencies"`
	Change       string                `json:"change,omitempty"`
	Generation   changelock.Generation `json:"generation"`
	Created      time.Time             `json:"created"`
	Summary      Summary               `json:"summary"`
	git.Source
	Mode
	// Selection is the flags that chose what it covers, such as -target.
	Selection []string   `json:"selection,omitempty"`
	Files     []File     `json:"files,omitempty"`
	Upstream  []Upstream `json:"upstream,omitempty"`
	// Refused and MaxAge are the policy that it was made under. All else in a policy can be judged at once.
	Refused *Refusal      `json:"refused,omitempty"`
	MaxAge  time.Duration `json:"max_age_ns,omitempty"`
}

// A Mode is how a plan was made.
type Mode struct {
	// Targeted is true of a plan that was limited to some resources, or that excludes some.
	Targeted    bool `json:"targeted,omitempty"`
	Destroy     bool `json:"destroy,omitempty"`
	RefreshOnly bool `json:"refresh_only,omitempty"`
}

// A Refusal is why a plan broke the policy when it was made.
type Refusal struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// The checksum catches damage and edits by hand. It is no signature.
type sealed struct {
	Plan     json.RawMessage `json:"plan"`
	Checksum string          `json:"checksum"`
}

var format = record.Format[sealed]{Kind: "plan-manifest", Version: 3}

// Encode returns a manifest as it is kept, in a file or in the store.
func Encode(m Manifest) ([]byte, error) {
	body, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	return format.Encode(sealed{Plan: body, Checksum: tfcli.Digest(body)})
}

// Write saves the manifest of the plan at planPath.
func Write(planPath string, m Manifest) error {
	data, err := Encode(m)
	if err != nil {
		return err
	}
	return durable.WriteFile(planPath+Suffix, append(data, '\n'))
}

// Read reads the manifest of the plan at planPath. Its error may be [ErrDamaged] or [store.ErrNewerFormat].
func Read(planPath string) (Manifest, error) {
	data, err := os.ReadFile(planPath + Suffix)
	if err != nil {
		return Manifest{}, err
	}
	return Decode(planPath+Suffix, data)
}

// Decode undoes [Encode]. Its errors are those of [Read], and name path.
func Decode(path string, data []byte) (m Manifest, err error) {
	s, err := format.Decode(path, data)
	if errors.Is(err, store.ErrNewerFormat) {
		return Manifest{}, err
	}
	var body bytes.Buffer
	if err != nil || json.Compact(&body, s.Plan) != nil || tfcli.Digest(body.Bytes()) != s.Checksum || json.Unmarshal(s.Plan, &m) != nil {
		return Manifest{}, fmt.Errorf("the manifest %s was %w", path, ErrDamaged)
	}
	// Format 1 took HasChanges from the exit code, which a wrapper can hide.
	m.Summary.HasChanges = m.Summary.HasChanges || len(m.Summary.Changes) > 0
	return m, nil
}

// Remove makes an earlier plan at planPath unusable, so that a failed plan step
// cannot be followed by an apply of the one before. It leaves a newer format alone.
func Remove(planPath string) error {
	_, err := Read(planPath)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if errors.Is(err, store.ErrNewerFormat) {
		return err
	}
	// The store may have a copy of the manifest, so the plan itself is emptied.
	return errors.Join(os.Remove(planPath+Suffix), durable.WriteFile(planPath, nil))
}
