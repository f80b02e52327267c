package tfcli

import (
	"context"
	"errors"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-exec/tfexec"
)

// essentials are the variables that a clean environment keeps. Programs need
// them to start, or to join their caller's trace, and none holds a secret.
var essentials = []string{
	"PATH", "HOME", "USER", "TMPDIR", "LANG", "TZ", "SSL_CERT_FILE", "SSL_CERT_DIR", "CHECKPOINT_DISABLE", "TRACEPARENT", "TRACESTATE",
	"SYSTEMROOT", "COMSPEC", "PATHEXT", "USERPROFILE", "APPDATA", "TEMP", "TMP",
}

func environment(config Config) map[string]string {
	env := map[string]string{}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		if !config.CleanEnv || slices.Contains(essentials, strings.ToUpper(name)) {
			env[name] = value
		}
	}
	maps.Copy(env, config.Env)
	return env
}

// configure gives tf the environment for one command.
func (c *CLI) configure(ctx context.Context, tf *tfexec.Terraform, cmd command, id string) (cleanUp func(), err error) {
	// SetEnv rejects TF_VAR_* and TF_CLI_ARGS*, which users rely on. It keeps
	// the map, though, so they can go in after the check. A test pins this.
	env := map[string]string{}
	err = tf.SetEnv(env)
	maps.Copy(env, c.env)
	maps.Copy(env, cmd.env)
	env[markerVar] = id
	env[DirVar] = c.dir
	if c.usesOwnDataDir(cmd.name) {
		env["TF_DATA_DIR"] = c.ownDataDir
	}

	if runtime.GOOS != "windows" {
		// The default is a kill 60 s after the interrupt. Zero waits for ever.
		err = errors.Join(err, tf.SetWaitDelay(max(c.killAfter, 0)))
	}
	// terraform-exec takes this variable only from our own environment.
	userAgent := cmd.userAgent
	if extra := c.env["TF_APPEND_USER_AGENT"]; extra != os.Getenv("TF_APPEND_USER_AGENT") {
		userAgent = extra + " " + userAgent
	}
	if err := errors.Join(err, tf.SetAppendUserAgent(userAgent)); err != nil {
		return nil, err
	}
	removeVariables, err := c.passEarlyVariables(ctx, cmd.name, env)
	if err != nil {
		return nil, err
	}
	commands := []string{cmd.name}
	if cmd.name == "lent" {
		commands = EditCommands
	}
	private := &copies{cli: c}
	cleanUp = inTurn(private.remove, removeVariables)
	if err := private.inEnv(env, commands...); err != nil {
		cleanUp()
		return nil, err
	}
	removeSelection, err := c.prepareLaunch(tf, cmd, env)
	if err != nil {
		cleanUp()
		return nil, err
	}
	return inTurn(removeSelection, cleanUp), nil
}

// inTurn joins clean-ups into one.
func inTurn(cleanUps ...func()) func() {
	return func() {
		for _, cleanUp := range cleanUps {
			cleanUp()
		}
	}
}

// DropsLogging reports whether the environment asks for Terraform's own log on
// stderr. That log holds secrets, so it is only ever written to TF_LOG_PATH.
func (c *CLI) DropsLogging() bool { return c.wantsLog() && c.env["TF_LOG_PATH"] == "" }

func (c *CLI) wantsLog() bool {
	return slices.ContainsFunc([]string{"TF_LOG", "TF_LOG_CORE", "TF_LOG_PROVIDER"}, func(name string) bool {
		return c.env[name] != "" && !strings.EqualFold(c.env[name], "off")
	})
}

// passLogging restores what terraform-exec blanks.
func (c *CLI) passLogging(tf *tfexec.Terraform) error {
	if !c.wantsLog() || c.DropsLogging() {
		return nil
	}
	return errors.Join(tf.SetLog(c.env["TF_LOG"]), tf.SetLogCore(c.env["TF_LOG_CORE"]),
		tf.SetLogProvider(c.env["TF_LOG_PROVIDER"]), tf.SetLogPath(c.env["TF_LOG_PATH"]))
}
