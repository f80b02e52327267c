package safeapply

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"time"

	"github.com/tfsafe/tfsafe/changelock"
	"github.com/tfsafe/tfsafe/internal/durable"
	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/store"
)

const manifestSuffix = ".tfsafe.json"

// A manifest says what Terraform's plan file does not, or not readably.
type manifest struct {
	ID           string                `json:"id"`
	Digest       string                `json:"digest"`
	State        statelock.State       `json:"state"`
	Version      string                `json:"version"`
	Dependencies string                `json:"dependencies"`
	Change       string                `json:"change,omitempty"`
	Generation   changelock.Generation `json:"generation"`
	Created      time.Time             `json:"created"`
	Summary      Summary               `json:"summary"`
	revision

	// The rest need format 2.
	bindings
	Refused *verdict `json:"refused,omitempty"`
}

// A verdict is why a plan broke the policy when it was made.
type verdict struct {
	Reason  Refusal `json:"reason"`
	Message string  `json:"message"`
}

// format returns the oldest format whose readers check all that m asks for.
func (m *manifest) format() record.Format[sealedManifest] {
	format := manifestFormat
	if len(m.Files)+len(m.Upstream) == 0 && m.Refused == nil {
		format.Version = 1
	}
	return format
}

func (m *manifest) checkVersion(version tfmsg.Version) error {
	if m.Version != version.String() {
		return refusePlan(ErrOtherVersion, "it was made by %s, and this is %s; use that release, or plan again", plain.Line(m.Version), version)
	}
	return nil
}

// The checksum catches damage and edits by hand. It is no signature.
type sealedManifest struct {
	Plan     json.RawMessage `json:"plan"`
	Checksum string          `json:"checksum"`
}

var manifestFormat = record.Format[sealedManifest]{Kind: "plan-manifest", Version: 2}

func writeManifest(planPath string, m manifest) error {
	body, err := json.Marshal(m)
	if err != nil {
		return err
	}
	data, err := m.format().Encode(sealedManifest{Plan: body, Checksum: tfcli.Digest(body)})
	if err != nil {
		return err
	}
	return durable.WriteFile(planPath+manifestSuffix, append(data, '\n'))
}

func readManifest(planPath string) (manifest, error) {
	path := planPath + manifestSuffix
	data, err := os.ReadFile(path)
	if err != nil {
		return manifest{}, err
	}
	sealed, err := manifestFormat.Decode(path, data)
	if errors.Is(err, store.ErrNewerFormat) {
		return manifest{}, refusePlan(ErrOtherVersion, "%w", err)
	}
	var m manifest
	var body bytes.Buffer
	if err != nil || json.Compact(&body, sealed.Plan) != nil || tfcli.Digest(body.Bytes()) != sealed.Checksum || json.Unmarshal(sealed.Plan, &m) != nil {
		return manifest{}, refusePlan(ErrPlanAltered, "the manifest %s was edited, damaged or saved in another encoding; copy it again unchanged, or plan again", path)
	}
	// A manifest is written in the oldest format that covers it. So a higher number means a check that this release cannot see.
	if _, err := m.format().Decode(path, data); err != nil {
		return manifest{}, refusePlan(ErrOtherVersion, "%w", err)
	}
	return m, nil
}

// invalidateManifest makes an earlier plan at planPath unusable, so that a failed
// plan step cannot be followed by an apply of the one before.
func invalidateManifest(planPath string) error {
	if _, err := readManifest(planPath); errors.Is(err, store.ErrNewerFormat) {
		return err
	}
	if err := os.Remove(planPath + manifestSuffix); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}
