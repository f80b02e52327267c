package tfcli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/terraform-exec/tfexec"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
)

// lendScript runs before each lent command, in the launcher. terraform-exec turns locking off
// for a push, and never waits for the lock. And Terraform tells of a lost lock only on stderr,
// which the borrower is free to send elsewhere, so a copy goes to a file.
const lendScript = `for arg do
	shift
	case $arg in
	-lock=false) arg=-lock=true ;;
	-lock-timeout=0s) arg=%[1]s ;;
	esac
	set -- "$@" "$arg"
done
mkfifo %[2]s/$$ || exit
tee %[2]s/$$%[3]s <%[2]s/$$ >&2 &
exec 2>%[2]s/$$`

// Lend calls use with an instance that has the edit's backend, workspace, environment and variables.
func (e *Editor) Lend(ctx context.Context, use func(context.Context, *tfexec.Terraform) error) error {
	cmd := command{name: "lent", userAgent: e.watcher.UserAgent, env: map[string]string{}}
	cmd.launchScript = fmt.Sprintf(lendScript, e.lockTimeoutFlag(), plain.Word(e.logs), stderrSuffix)
	files, removeFiles, err := e.varFiles(e.variables)
	if err != nil {
		return err
	}
	defer removeFiles()
	version, err := e.Version(ctx)
	if err != nil {
		return err
	}
	// Only OpenTofu is known to take variables in all of them, for its encryption and backends.
	takesAll := version.Product == tfmsg.OpenTofu && version.AtLeast("", "1.8.0")
	for _, name := range EditCommands {
		if !takesAll && name != "import" && name != "refresh" {
			continue
		}
		variable := "TF_CLI_ARGS_" + name
		for _, file := range files {
			cmd.env[variable] = cmp.Or(cmd.env[variable], e.env[variable]) + " " + plain.Word("-var-file="+file)
		}
	}

	program, err := e.launcher()
	if errors.Is(err, errors.ErrUnsupported) {
		program = e.binary
	} else if err != nil {
		return err
	}
	tf, err := tfexec.NewTerraform(e.dir, program)
	if err != nil {
		return err
	}
	if program == e.binary {
		stderr, err := e.newStderr()
		if err != nil {
			return err
		}
		defer stderr.Close()
		tf.SetStderr(stderr)
	}
	cleanUp, err := e.configure(ctx, tf, cmd, record.NewID())
	if err != nil {
		return err
	}
	defer cleanUp()
	if err := e.passLogging(tf); err != nil {
		return err
	}
	return use(ctx, tf)
}
