package evidence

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
	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/statelock"
)

const manifestPrefix = "manifest-"

var (
	manifestFormat = record.Format[Manifest]{Kind: "recovery-evidence", Version: 1}
	journalFormat  = record.Format[Apply]{Kind: "recovery-journal", Version: 1}
)

// A Manifest lists the files that were preserved. It is saved beside them.
type Manifest struct {
	// Manifest is the manifest's path. The files are beside it.
	Manifest string          `json:"manifest"`
	State    statelock.State `json:"state"`
	Time     time.Time       `json:"time"`
	Files    []File          `json:"files"`
	// Gaps name the evidence that could not be read.
	Gaps []string `json:"gaps,omitempty"`
}

// A File is one preserved file. Its name comes from its contents, so
// it is stored once and never replaced by another.
type File struct {
	Name   string `json:"name"`
	Kind   Kind   `json:"kind"`
	Source string `json:"source"`
	SHA256 string `json:"sha256"`
}

// Preserve copies e to the evidence directory. A dry run only lists the files.
func (s *Site) Preserve(ctx context.Context, e *Evidence, dryRun bool) (*Manifest, error) {
	dir, err := s.evidenceDir()
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dir, manifestPrefix+record.NewID()+".json")
	manifest := &Manifest{Manifest: path, State: s.State, Time: time.Now().UTC(), Files: []File{}}
	for _, gap := range e.Gaps {
		manifest.Gaps = append(manifest.Gaps, gap.Message)
	}
	contents, err := s.listFiles(ctx, e, manifest)
	if err != nil || dryRun {
		return manifest, err
	}
	if err := writeFiles(manifest, contents); err != nil {
		return nil, fmt.Errorf("preserving the evidence, without which nothing is changed; choose another evidence directory: %w", err)
	}
	return manifest, nil
}

// listFiles fills in the files, and returns their contents by name.
func (s *Site) listFiles(ctx context.Context, e *Evidence, manifest *Manifest) (map[string][]byte, error) {
	contents := map[string][]byte{}
	add := func(kind Kind, source, extension string, data []byte) {
		digest := tfcli.Digest(data)
		name := fmt.Sprintf("%s-%.16s.%s", kind, digest, extension)
		if len(data) > 0 && contents[name] == nil {
			contents[name] = data
			manifest.Files = append(manifest.Files, File{Name: name, Kind: kind, Source: source, SHA256: digest})
		}
	}
	for _, c := range slices.Insert(slices.Clone(e.Copies), 0, e.Current) {
		data, err := s.sealed(ctx, c)
		if err != nil {
			return nil, fmt.Errorf("encrypting %s for the evidence, without which nothing is changed: %w", c.Source, err)
		}
		add(c.Kind, c.Source, "tfstate", data)
	}
	for _, log := range e.Logs {
		add(LogFile, log.WriterName(), "txt", log.Data)
	}
	for _, run := range e.Runs {
		data, err := journalFormat.Encode(run)
		if err != nil {
			return nil, err
		}
		add(JournalFile, "run "+run.Run.ID, "json", data)
	}
	return contents, nil
}

// sealed returns a copy in the form in which it may be stored. OpenTofu returns the
// current state decrypted, so if the backend's is encrypted, sealed encrypts it again.
func (s *Site) sealed(ctx context.Context, c *Copy) ([]byte, error) {
	if c.IsBlank() || !s.Terraform.MayEncryptState() || tfstate.ReadHeader(c.Data).Encrypted() {
		return c.Data, nil
	}
	lowered, err := tfstate.WithSerial(c.Data, max(c.Serial, 1)-1) // encrypting raises it
	if err != nil {
		return nil, err
	}
	return s.Terraform.Encrypt(ctx, lowered)
}

// writeFiles writes the manifest last, so that one never lists a missing file.
func writeFiles(manifest *Manifest, contents map[string][]byte) error {
	for _, file := range manifest.Files {
		dir := filepath.Dir(manifest.Manifest)
		if _, err := file.read(dir); err == nil {
			continue
		}
		if err := durable.WriteFile(filepath.Join(dir, file.Name), contents[file.Name]); err != nil {
			return err
		}
	}
	data, err := manifestFormat.Encode(*manifest)
	if err != nil {
		return err
	}
	return durable.WriteFile(manifest.Manifest, data)
}

func (f File) read(dir string) ([]byte, error) {
	data, err := os.ReadFile(filepath.Join(dir, filepath.Base(f.Name)))
	if err == nil && tfcli.Digest(data) != f.SHA256 {
		return nil, fmt.Errorf("%s does not match its digest", f.Name)
	}
	return data, err
}

// gatherPreserved adds what was the current state at each earlier step. A
// writer may have overwritten it since.
func (l *loader) gatherPreserved(ctx context.Context) error {
	dir, err := l.evidenceDir()
	if err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("reading the evidence directory: %w", err)
	}
	seen := map[string]bool{tfcli.Digest(l.Current.Data): true}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), manifestPrefix) {
			continue
		}
		manifest, err := readManifest(filepath.Join(dir, entry.Name()))
		if err != nil {
			return err
		}
		for _, file := range manifest.Files {
			if file.Kind != CurrentState || manifest.Time.Before(l.Since) || seen[file.SHA256] {
				continue
			}
			seen[file.SHA256] = true
			if data, err := file.read(dir); err != nil {
				l.gap("the preserved "+file.Name, err)
			} else {
				l.addCopy(ctx, &Copy{Kind: CurrentState, Source: "preserved as " + file.Name, Time: manifest.Time, Data: data})
			}
		}
	}
	return nil
}

func readManifest(path string) (Manifest, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return Manifest{}, err
	}
	return manifestFormat.Decode(path, data)
}

func (s *Site) evidenceDir() (string, error) {
	secrets, err := s.secretsDir()
	if err != nil {
		return "", err
	}
	return filepath.Abs(filepath.Join(cmp.Or(s.EvidenceDir, filepath.Join(secrets, "evidence")), s.State.Key()))
}

// secretsDir returns the directory where this machine keeps whole states.
func (s *Site) secretsDir() (string, error) {
	if s.LocalDir == "" {
		return "", errors.New("this machine has no place for copies of the state; set XDG_STATE_HOME or HOME")
	}
	return filepath.Join(s.LocalDir, "secrets"), nil
}
