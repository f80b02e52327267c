package tfcli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-exec/tfexec"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/tfconfig"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
	"github.com/tfsafe/tfsafe/statelock"
)

// InitArgs are the arguments of `terraform init`.
type InitArgs struct {
	// Backend is for a CLI that has no settings of its own.
	Backend              BackendSettings
	Upgrade, Reconfigure bool
}

// NeedsInit reports whether the backend or the directory was never initialised, and must be.
func (c *CLI) NeedsInit() (bool, error) {
	if c.double != nil {
		return false, nil
	}
	if c.ownDataDir != "" {
		if _, err := os.Stat(c.ownRecord()); err == nil {
			return false, nil
		}
		_, err := c.Backend()
		if errors.Is(err, statelock.ErrNoConfiguration) {
			return false, err
		}
		return true, nil
	}
	entries, _ := os.ReadDir(c.dataDir()) // missing is empty
	installed := slices.ContainsFunc(entries, func(e os.DirEntry) bool {
		return !strings.HasPrefix(e.Name(), ownFolder) && e.Name() != tfconfig.WorkspaceFile
	})
	if installed {
		_, err := c.Backend()
		return errors.Is(err, statelock.ErrNotInitialized), nil
	}
	module, err := tfconfig.Read(c.dir)
	if err != nil {
		return false, err
	}
	return module.DeclaresBackend || module.NeedsInstall, nil
}

// AdvisesInit reports whether a command failed with Terraform's advice to install what is missing.
func AdvisesInit(err error) bool {
	text := plain.Line(err.Error())
	return strings.Contains(text, "Required plugins are not installed") || strings.Contains(text, "Failed to load plugin schemas")
}

// InitWouldHide reports whether an init would make a complaint go away by trusting whatever it downloads:
// a provider fails its checksum, or the dependency lock file was emptied.
func (c *CLI) InitWouldHide(complaint string) bool {
	locks, err := os.ReadFile(c.path(".terraform.lock.hcl"))
	emptied := err == nil && !bytes.Contains(locks, []byte(`provider "`))
	complaint = plain.Line(complaint)
	return strings.Contains(complaint, "does not match any of the checksums") || emptied && strings.Contains(complaint, "lock file")
}

// Init runs `terraform init`, which never migrates state.
func (c *CLI) Init(ctx context.Context, args InitArgs, w Watcher) (Exit, error) {
	if _, err := c.CheckedFlags("init"); err != nil {
		return Exit{}, err
	}
	if _, err := c.Version(ctx); err != nil {
		return Exit{}, err
	}
	if c.ownDataDir == "" || c.double != nil {
		return c.initInWorkspace(ctx, args, w)
	}
	module, err := tfconfig.Read(c.dir)
	switch {
	case err != nil:
		return Exit{}, err
	case !module.DeclaresBackend:
		return Exit{}, errNoBackendBlock
	case module.NeedsInstall:
		// A module's path is recorded, and shows in plans, so they go in the usual place.
		exit, err := c.stream(ctx, command{name: "get"}, w, func(ctx context.Context, tf *tfexec.Terraform, _ io.Writer) error {
			return tf.Get(ctx, tfexec.Update(args.Upgrade))
		})
		if err != nil || exit.Code != 0 {
			return exit, err
		}
	}
	if err := c.makeOwnDataDir(); err != nil {
		return Exit{}, err
	}
	// Terraform refuses an edited block only if it has seen the old one, and in a new data directory it has not.
	_, err = os.Stat(c.ownRecord())
	isNew := err != nil
	before := c.lastInitialisedBlock()
	args.Backend = c.settings
	exit, err := c.initInWorkspace(ctx, args, w)
	if err == nil && exit.Code == 0 && isNew && !args.Reconfigure && before.Type != "" && before != readBlockIdentity(c.path(c.ownDataDir)) {
		err = ErrBackendChanged
	}
	if isNew && (err != nil || exit.Code != 0) {
		_ = os.Remove(c.ownRecord()) // so that the next call tries again
	}
	return exit, err
}

// initInWorkspace uses the chosen workspace, as bare Terraform would: the
// credentials may be good for no other. But init cannot create one, and a plan can.
func (c *CLI) initInWorkspace(ctx context.Context, args InitArgs, w Watcher) (Exit, error) {
	if workspace, mustPass, _ := c.wantedWorkspace(); !mustPass || workspace == statelock.DefaultWorkspace {
		return c.init(ctx, args, w)
	}
	var complaints []*tfmsg.Message
	tentative := w
	tentative.Message = func(m *tfmsg.Message) {
		if m.Stderr {
			complaints = append(complaints, m)
		} else {
			w.Message(m)
		}
	}
	exit, err := c.init(ctx, args, tentative)
	if text := plain.Line(exit.stderr); strings.Contains(text, "selected workspace") && strings.Contains(text, "does not exist") {
		return c.InWorkspace(statelock.DefaultWorkspace).init(ctx, args, w)
	}
	for _, m := range complaints {
		w.Message(m)
	}
	return exit, err
}

func (c *CLI) init(ctx context.Context, args InitArgs, w Watcher) (Exit, error) {
	if err := c.load(args.Backend.Files); err != nil {
		return Exit{}, fmt.Errorf("reading the backend's settings: %w", err)
	}
	cmd := command{
		name: "init", needsVersion: true, env: map[string]string{"TF_CLI_ARGS_init": c.initArgs(args.Backend)},
		secrets: c.backendSecrets(args.Backend.Values, args.Backend.Files),
	}
	return c.stream(ctx, cmd, w, func(ctx context.Context, tf *tfexec.Terraform, _ io.Writer) error {
		return tf.Init(ctx, tfexec.Upgrade(args.Upgrade), tfexec.Reconfigure(args.Reconfigure), tfexec.Get(c.ownDataDir == ""))
	})
}

// initArgs returns TF_CLI_ARGS_init with these settings. They may be secrets, so they travel in
// the environment, not on the command line. Files go the same way, first, so that values win.
func (c *CLI) initArgs(settings BackendSettings) string {
	args := c.env["TF_CLI_ARGS_init"]
	for _, file := range settings.Files {
		args += " " + plain.Word("-backend-config="+file)
	}
	for _, name := range slices.Sorted(maps.Keys(settings.Values)) {
		args += " " + plain.Word("-backend-config="+name+"="+settings.Values[name])
	}
	return args
}
