package doctor

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/shirou/gopsutil/v4/disk"

	"github.com/tfsafe/tfsafe/internal/lazy"
	"github.com/tfsafe/tfsafe/internal/tfconfig"
	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/statelock"
)

const readableState = "whether this binary can read the state"

var unsupportedFormat = lazy.MustCompile(`state\s+file\s+uses\s+format\s+version\s+(\d+)`)

func (e *exam) checkStateFormat(ctx context.Context, b *backend) {
	if b.kind == statelock.Local {
		e.checkStateFile(e.localState(b))
		return
	}
	why, fix := e.whyUnreachable(b)
	selected, _ := tfconfig.SelectedWorkspace(tfconfig.DataDir(e.cli.Dir(), e.cli.Getenv)) // the backend was read with it
	if why == "" && !e.opts.Live && b.initialized.Workspace() != selected {
		why = "reading a workspace that is not selected would create it if it is missing"
		fix = "select the workspace, or use --live"
	}
	if why != "" {
		e.cannotTell(StateFormat, b.at(), readableState, why, fix)
		return
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	if _, err := e.cli.StatePull(ctx); err != nil {
		if match := unsupportedFormat().FindStringSubmatch(err.Error()); match != nil {
			e.formatTooNew(b.at(), match[1])
		} else {
			e.cannotTell(StateFormat, b.at(), readableState, e.quote(err.Error()), "make `terraform state pull` work here")
		}
	}
}

// checkStateFile needs neither init nor a binary.
func (e *exam) checkStateFile(file string) {
	data, err := os.ReadFile(file)
	format, formatErr := tfstate.FormatOf(data)
	switch {
	case errors.Is(err, fs.ErrNotExist), err == nil && len(data) == 0:
	case err != nil:
		e.cannotTell(StateFormat, place{file: file}, readableState, err.Error(), "")
	case formatErr != nil:
		e.add(Error, StateFormat, place{file: file}, "this file is not a Terraform state", "keep a copy of it, and restore the state from its backup")
	case format > tfstate.Format:
		e.formatTooNew(place{file: file}, strconv.Itoa(format))
	}
}

func (e *exam) formatTooNew(at place, format string) {
	e.add(Error, StateFormat, at, "the state has format version "+format+", which is too new for this binary",
		"use the release that wrote it; do not edit the version in the state")
}

func (e *exam) localState(b *backend) string {
	if b.initialized != nil {
		return b.initialized.State().Location
	}
	if declared, err := e.cli.DeclaredBackend(); err == nil {
		return declared.State().Location
	}
	file := cmp.Or(b.setting("path"), "terraform.tfstate")
	if filepath.IsAbs(file) {
		return file
	}
	return filepath.Join(e.cli.Dir(), file)
}

var networkFilesystem = lazy.MustCompile(
	`^(nfs4?|cifs|smb3|smbfs|afpfs|afs|9p|ceph|lustre|webdav|davfs|fuse\.(sshfs|s3fs|gcsfuse|glusterfs|rclone|blobfuse2?))$`)

const migrateFix = "configure a remote backend that locks, then run `terraform init -migrate-state`"

func (e *exam) checkLocalBackend(ctx context.Context, b *backend) {
	if b.kind != statelock.Local {
		return
	}
	if m := readModule(e.cli.Dir()); m != nil && m.describes && !m.declaresBackend {
		return // with no resources, there is no state to protect
	}
	if e.onCI() {
		e.add(Warning, LocalBackend, b.at(), "the local backend is in use on CI: no other runner sees this state or its lock", migrateFix)
	}
	if kind := filesystemOf(ctx, e.localState(b)); networkFilesystem().MatchString(kind) {
		e.add(Warning, LocalBackend, b.at(), "the local state is on a network filesystem ("+kind+"), where its lock may not reach other machines", migrateFix)
	}
}

// filesystemOf returns the type of the innermost mount that holds file, if any is known.
func filesystemOf(ctx context.Context, file string) string {
	mounts, _ := disk.PartitionsWithContext(ctx, true) // an error comes with the mounts that could be read
	var innermost disk.PartitionStat
	for _, mount := range mounts {
		top := strings.TrimSuffix(mount.Mountpoint, "/") + string(filepath.Separator)
		if strings.HasPrefix(file, top) && len(mount.Mountpoint) >= len(innermost.Mountpoint) {
			innermost = mount
		}
	}
	return innermost.Fstype
}
