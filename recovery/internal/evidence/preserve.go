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
	if err := s.keepAll(ctx, e, &keeper{Manifest: manifest, dir: dir, dryRun: dryRun}); err != nil {
		return nil, fmt.Errorf("preserving the evidence, without which nothing is changed: %w", err)
	}
	return manifest, nil
}

// A keeper writes files one at a time, and lists them in its manifest.
type keeper struct {
	*Manifest
	dir    string
	dryRun bool
}

// keepAll writes the manifest last, so that one never lists a missing file.
func (s *Site) keepAll(ctx context.Context, e *Evidence, k *keeper) error {
	for _, c := range slices.Insert(slices.Clone(e.Copies), 0, e.Current) {
		if err := s.keepCopy(ctx, c, k); err != nil {
			return fmt.Errorf("%s: %w", c.Source, err)
		}
	}
	for _, log := range e.Logs {
		if err := k.keep(LogFile, log.WriterName(), "txt", log.Data); err != nil {
			return err
		}
	}
	for _, run := range e.Runs {
		data, err := journalFormat.Encode(run)
		if err == nil {
			err = k.keep(JournalFile, "run "+run.Run.ID, "json", data)
		}
		if err != nil {
			return err
		}
	}
	data, err := manifestFormat.Encode(*k.Manifest)
	if err != nil {
		return err
	}
	return k.write(filepath.Base(k.Manifest.Manifest), data)
}

func (s *Site) keepCopy(ctx context.Context, c *Copy, k *keeper) (err error) {
	data := c.Data
	if c.download != nil {
		if file := fileFor(c.Kind, c.Source, "tfstate", c.Digest); k.dryRun || k.has(file) {
			k.list(file)
			return nil
		}
		data, err = c.download(ctx)
	}
	if err == nil && !c.IsBlank() {
		data, err = s.sealed(ctx, data, c.Serial)
	}
	if err != nil {
		return err
	}
	if err := k.keep(c.Kind, c.Source, "tfstate", data); err != nil || k.dryRun || len(c.Data) == 0 {
		return err
	}
	// A write follows, which needs the memory, and the file now has the same version.
	file := fileFor(c.Kind, c.Source, "tfstate", tfcli.Digest(data))
	c.Data = nil
	c.download = func(context.Context) ([]byte, error) { return file.read(k.dir) }
	return nil
}

func fileFor(kind Kind, source, extension, digest string) File {
	return File{Name: fmt.Sprintf("%s-%.16s.%s", kind, digest, extension), Kind: kind, Source: source, SHA256: digest}
}

func (k *keeper) keep(kind Kind, source, extension string, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	file := fileFor(kind, source, extension, tfcli.Digest(data))
	k.list(file)
	if k.has(file) {
		return nil
	}
	return k.write(file.Name, data)
}

func (k *keeper) list(file File) {
	if !slices.ContainsFunc(k.Files, func(f File) bool { return f.Name == file.Name }) {
		k.Files = append(k.Files, file)
	}
}

func (k *keeper) has(file File) bool {
	_, err := file.read(k.dir)
	return err == nil
}

func (k *keeper) write(name string, data []byte) error {
	if k.dryRun {
		return nil
	}
	if err := durable.WriteFile(filepath.Join(k.dir, name), data); err != nil {
		return fmt.Errorf("choose another evidence directory: %w", err)
	}
	return nil
}

// sealed returns a copy in the form in which it may be stored. OpenTofu returns the
// current state decrypted, so if the backend's is encrypted, sealed encrypts it again.
func (s *Site) sealed(ctx context.Context, data []byte, serial uint64) ([]byte, error) {
	if !s.Terraform.MayEncryptState() || tfstate.ReadHeader(data).Encrypted() {
		return data, nil
	}
	lowered, err := tfstate.WithSerial(data, max(serial, 1)-1) // encrypting raises it
	if err != nil {
		return nil, err
	}
	return s.Terraform.Encrypt(ctx, lowered)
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
	seen := map[string]bool{l.Current.Digest: true}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), manifestPrefix) {
			continue
		}
		manifest, err := readManifest(filepath.Join(dir, entry.Name()))
		if err != nil {
			return err
		}
		isEarlier := manifest.Time.Before(l.Since)
		for _, file := range manifest.Files {
			if file.Kind != CurrentState || isEarlier && l.Loss == nil || seen[file.SHA256] {
				continue
			}
			seen[file.SHA256] = true
			if data, err := file.read(dir); err != nil {
				l.gap("the preserved "+file.Name, err)
			} else {
				l.addCopy(ctx, &Copy{Kind: CurrentState, Source: "preserved as " + file.Name, Time: manifest.Time, Data: data, Background: isEarlier})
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
