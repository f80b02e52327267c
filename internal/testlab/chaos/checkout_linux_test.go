package chaos

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"github.com/tfsafe/tfsafe/internal/testlab"
)

// A checkout is what a party has of the repository.
type checkout struct {
	Commit commit
	// Shallow is a clone of depth 1.
	Shallow bool
	// Uninitialised leaves the init to tfsafe.
	Uninitialised bool
}

// backendBlocks name no server, which comes from the environment. So one init serves every schedule.
var backendBlocks = map[backendKind]string{
	httpServer: "backend \"http\" {\nretry_max = 1\nretry_wait_min = 1\nretry_wait_max = 1\n}",
	pg:         `backend "pg" {}`,
	s3LockFile: s3Block("use_lockfile = true"),
	dynamoDB:   s3Block(`dynamodb_table = "locks"`),
}

func s3Block(locking string) string {
	return fmt.Sprintf(`backend "s3" {
bucket = %q
key = %q
region = "us-east-1"
use_path_style = true
skip_credentials_validation = true
skip_metadata_api_check = true
skip_requesting_account_id = true
%s
}`, stateBucket, stateKey, locking)
}

// checkOut returns a party's own clone. Cloning and init cost as much as a run, so it copies those that the lab has made.
func (w *world) checkOut(party string, c checkout) string {
	dir := filepath.Join(w.dir, party, string(c.Commit), "stack")
	if _, err := os.Stat(dir); err == nil {
		return dir
	}
	w.copyClone(dir, c)
	if !c.Uninitialised {
		initialised := w.template(fmt.Sprint(w.schedule.Binary, w.schedule.Backend), w.initialise)
		lock, err := os.ReadFile(filepath.Join(initialised, lockFile))
		must(w.t, errors.Join(err,
			// Terraform would read the whole provider at every command, to check them.
			os.WriteFile(filepath.Join(dir, lockFile), providerHashes.ReplaceAll(lock, nil), 0o600),
			os.CopyFS(filepath.Join(dir, ".terraform"), os.DirFS(filepath.Join(initialised, ".terraform")))))
	}
	return dir
}

const lockFile = ".terraform.lock.hcl"

var providerHashes = regexp.MustCompile(`(?s)hashes = \[.*?\]`)

func (w *world) copyClone(dir string, c checkout) {
	clone := w.template(fmt.Sprint(c.Commit, c.Shallow), func() string {
		if c.Shallow {
			return w.repository.Clone(w.repository.ids[c.Commit], 1).Dir
		}
		return w.repository.Clone(w.repository.ids[c.Commit], 0).Dir
	})
	must(w.t, os.CopyFS(dir, os.DirFS(clone)))
	must(w.t, os.WriteFile(filepath.Join(dir, "backend.tf"), []byte("terraform {\n"+backendBlocks[w.schedule.Backend]+"\n}\n"), 0o600))
}

func (w *world) initialise() string {
	dir := w.lab.t.TempDir()
	w.copyClone(dir, checkout{Commit: base})
	w.mustRun(dir, testlab.Tool(w.t, w.schedule.Binary), "init", "-no-color")
	return dir
}
