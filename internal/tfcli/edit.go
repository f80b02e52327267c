package tfcli

import (
	"context"
	"path/filepath"
	"strings"
	"time"

	"github.com/hashicorp/terraform-exec/tfexec"

	"github.com/tfsafe/tfsafe/internal/scratch"
	"github.com/tfsafe/tfsafe/statelock"
)

// An Edit is one command that changes state, under the lock, and changes no object.
type Edit struct {
	LockTimeout time.Duration
	// LeftLock is set by the command, if Terraform says that it could not release
	// its lock. It exits 0 all the same.
	LeftLock bool
}

func (c *CLI) edit(ctx context.Context, name string, e *Edit, call func(context.Context, *tfexec.Terraform) error) error {
	if _, err := c.Version(ctx); err != nil {
		return err
	}
	var stderr []string
	err := c.quietly(ctx, command{name: name, stderr: func(line []byte) { stderr = append(stderr, string(line)) }}, call)
	d := statelock.Diagnose(strings.Join(stderr, "\n"))
	e.LeftLock = d.Releasing && !d.Lost
	return err
}

// PushDocument uploads a state, with Terraform's own checks on. OpenTofu takes it
// only in clear, however it is then stored, so on Unix it never touches a disk.
func (c *CLI) PushDocument(ctx context.Context, state []byte, e *Edit) error {
	dir, remove, err := scratch.Dir("push")
	if err != nil {
		return err
	}
	defer remove()
	path := filepath.Join(dir, "pushed.tfstate")
	withdraw, err := offer(path, state)
	if err != nil {
		return err
	}
	defer withdraw()
	return c.edit(ctx, "state push", e, func(ctx context.Context, tf *tfexec.Terraform) error {
		return tf.StatePush(ctx, path, tfexec.Lock(true), lockTimeout(e.LockTimeout))
	})
}

// ImportObject gives an object an entry at address.
func (c *CLI) ImportObject(ctx context.Context, address, id string, e *Edit) error {
	if err := checkOperand(address); err != nil {
		return err
	}
	options := []tfexec.ImportOption{tfexec.Lock(true), lockTimeout(e.LockTimeout)}
	files, cleanUp, err := c.varFiles(c.variables)
	if err != nil {
		return err
	}
	defer cleanUp()
	for _, file := range files {
		options = append(options, tfexec.VarFile(file))
	}
	return c.edit(ctx, "import", e, func(ctx context.Context, tf *tfexec.Terraform) error { return tf.Import(ctx, address, id, options...) })
}
