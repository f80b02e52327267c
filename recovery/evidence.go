package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/durable"
	"github.com/tfsafe/tfsafe/internal/ledger"
	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/statelock"
)

const manifestPrefix = "manifest-"

var (
	manifestFormat = record.Format[Evidence]{Kind: "recovery-evidence", Version: 1}
	journalFormat  = record.Format[journalledRun]{Kind: "recovery-journal", Version: 1}
)

// Evidence lists the files that [Reconciler.Preserve] copied. The same list is saved
// beside them, as a manifest.
type Evidence struct {
	// Manifest is the manifest's path. The files are beside it.
	Manifest string          `json:"manifest"`
	State    statelock.State `json:"state"`
	Time     time.Time       `json:"time"`
	Files    []EvidenceFile  `json:"files"`
	// Gaps name the evidence that could not be read.
	Gaps []string `json:"gaps,omitempty"`
}

// An EvidenceFile is one preserved file. Its name comes from its contents, so
// it is stored once and never replaced by another.
type EvidenceFile struct {
	Name   string       `json:"name"`
	Kind   EvidenceKind `json:"kind"`
	Source string       `json:"source"`
	SHA256 string       `json:"sha256"`
}

// An EvidenceKind says where a preserved file came from.
type EvidenceKind string

// The kinds of evidence.
const (
	CurrentState EvidenceKind = "current"
	// SavedVersion is a state that a running apply read and kept.
	SavedVersion  EvidenceKind = "saved"
	BucketVersion EvidenceKind = "bucket"
	ErroredState  EvidenceKind = "errored"
	Journal       EvidenceKind = "journal"
	Log           EvidenceKind = "log"
)

// Preserve copies the evidence to a private directory: the current state, the
// versions that applies saved or that the bucket keeps, any errored.tfstate,
// the journals and the logs. It takes no lock, so it works while a writer is
// still running, which is the best time. Every step that changes state calls it.
func (r *Reconciler) Preserve(ctx context.Context) (*Evidence, error) {
	in, err := r.examine(ctx)
	if err != nil {
		return nil, err
	}
	defer in.site.Close()
	return in.preserve(ctx)
}

func (in *incident) preserve(ctx context.Context) (*Evidence, error) {
	dir, err := in.evidenceDir()
	if err != nil {
		return nil, err
	}
	evidence := &Evidence{
		Manifest: filepath.Join(dir, manifestPrefix+record.NewID()+".json"),
		State:    in.state, Time: time.Now().UTC(), Files: []EvidenceFile{}, Gaps: in.gaps(),
	}
	contents, err := in.listEvidence(ctx, evidence)
	if err != nil || in.opts.DryRun {
		return evidence, err
	}
	if err := writeEvidence(evidence, contents); err != nil {
		return nil, fmt.Errorf("preserving the evidence, without which nothing is changed; choose another evidence directory: %w", err)
	}
	if err := in.rememberLogs(ctx); err != nil {
		return nil, err
	}
	_, err = in.audit(ctx, ledger.AuditEntry{Action: "recover_preserve", Detail: fmt.Sprintf("%d files, listed in %s", len(evidence.Files), evidence.Manifest)})
	return evidence, err
}

// listEvidence fills in the files, and returns their contents by name.
func (in *incident) listEvidence(ctx context.Context, evidence *Evidence) (map[string][]byte, error) {
	contents := map[string][]byte{}
	add := func(kind EvidenceKind, source, extension string, data []byte) {
		digest := tfcli.Digest(data)
		name := fmt.Sprintf("%s-%.16s.%s", kind, digest, extension)
		if len(data) > 0 && contents[name] == nil {
			contents[name] = data
			evidence.Files = append(evidence.Files, EvidenceFile{Name: name, Kind: kind, Source: source, SHA256: digest})
		}
	}
	for _, c := range slices.Insert(slices.Clone(in.copies), 0, in.current) {
		data, err := in.sealed(ctx, c)
		if err != nil {
			return nil, fmt.Errorf("encrypting %s for the evidence, without which nothing is changed: %w", c.source, err)
		}
		add(c.kind, c.source, "tfstate", data)
	}
	for _, log := range in.logs {
		add(Log, log.writerName(), "txt", log.data)
	}
	for _, run := range in.runs {
		data, err := journalFormat.Encode(run)
		if err != nil {
			return nil, err
		}
		add(Journal, "run "+run.Run.ID, "json", data)
	}
	return contents, nil
}

// sealed returns a copy in the form in which it may be stored. OpenTofu returns the
// current state decrypted, so if the backend's is encrypted, sealed encrypts it again.
func (in *incident) sealed(ctx context.Context, c *stateCopy) ([]byte, error) {
	if c.isBlank() || !in.tf.MayEncryptState() || tfstate.ReadHeader(c.data).Encrypted() {
		return c.data, nil
	}
	lowered, err := tfstate.WithSerial(c.data, max(c.Serial, 1)-1) // encrypting raises it
	if err != nil {
		return nil, err
	}
	return in.tf.Encrypt(ctx, lowered)
}

// writeEvidence writes the manifest last, so that one never lists a missing file.
func writeEvidence(evidence *Evidence, contents map[string][]byte) error {
	for _, file := range evidence.Files {
		dir := filepath.Dir(evidence.Manifest)
		if _, err := file.read(dir); err == nil {
			continue
		}
		if err := durable.WriteFile(filepath.Join(dir, file.Name), contents[file.Name]); err != nil {
			return err
		}
	}
	manifest, err := manifestFormat.Encode(*evidence)
	if err != nil {
		return err
	}
	return durable.WriteFile(evidence.Manifest, manifest)
}

func (f EvidenceFile) read(dir string) ([]byte, error) {
	data, err := os.ReadFile(filepath.Join(dir, filepath.Base(f.Name)))
	if err == nil && tfcli.Digest(data) != f.SHA256 {
		return nil, fmt.Errorf("%s does not match its digest", f.Name)
	}
	return data, err
}

func (in *incident) evidenceDir() (string, error) {
	secrets, err := in.secretsDir()
	if err != nil {
		return "", err
	}
	return filepath.Abs(filepath.Join(cmp.Or(in.opts.EvidenceDir, filepath.Join(secrets, "evidence")), in.state.Key()))
}

// gatherPreserved adds what was the current state at each earlier step. A
// writer may have overwritten it since.
func (in *incident) gatherPreserved(ctx context.Context) error {
	dir, err := in.evidenceDir()
	if err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("reading the evidence directory: %w", err)
	}
	seen := map[string]bool{tfcli.Digest(in.current.data): true}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), manifestPrefix) {
			continue
		}
		evidence, err := readManifest(filepath.Join(dir, entry.Name()))
		if err != nil {
			return err
		}
		for _, file := range evidence.Files {
			if file.Kind != CurrentState || evidence.Time.Before(in.since) || seen[file.SHA256] {
				continue
			}
			seen[file.SHA256] = true
			if data, err := file.read(dir); err != nil {
				in.gap("the preserved "+file.Name, err)
			} else {
				in.addCopy(ctx, &stateCopy{kind: CurrentState, source: "preserved as " + file.Name, time: evidence.Time, data: data})
			}
		}
	}
	return nil
}

func readManifest(path string) (Evidence, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return Evidence{}, err
	}
	return manifestFormat.Decode(path, data)
}

// secretsDir returns the directory where this machine keeps whole states.
func (in *incident) secretsDir() (string, error) {
	dir, err := in.site.LocalDir()
	return filepath.Join(dir, "secrets"), err
}
