package tfcli

import (
	"context"
	"reflect"

	"github.com/hashicorp/go-version"
	"github.com/hashicorp/terraform-exec/tfexec"
)

func (c *CLI) newInstance() (*tfexec.Terraform, error) {
	program, err := c.program()
	if err != nil {
		return nil, err
	}
	return tfexec.NewTerraform(c.dir, program)
}

// newPrimedInstance returns an instance that starts only the command asked of it.
//
// Before most commands, terraform-exec runs `terraform version` to learn which
// flags exist, and that takes as long as a small plan. Every release that we
// support has the flags that we use, so it is told the oldest of them.
func (c *CLI) newPrimedInstance(ctx context.Context) (*tfexec.Terraform, error) {
	tf, err := c.newInstance()
	if err == nil && !presetVersion(tf, version.Must(version.NewVersion(oldestTerraform))) {
		_, err = c.askVersion(ctx, tf)
	}
	return tf, err
}

// presetVersion fills the field in which terraform-exec keeps the answer, since
// it has no setter. It reports false for a release of it that has no such field.
//
// The other way round the question is to pass -json in TF_CLI_ARGS_apply, but a
// provisioner that runs Terraform would inherit that.
func presetVersion(tf *tfexec.Terraform, number *version.Version) bool {
	field := reflect.ValueOf(tf).Elem().FieldByName("execVersion")
	if !field.IsValid() || field.Type() != reflect.TypeOf(number) {
		return false
	}
	*(**version.Version)(field.Addr().UnsafePointer()) = number
	return true
}
