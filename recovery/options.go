package recovery

import (
	"maps"
	"time"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/safeapply"
)

// Options configure a [Reconciler]. The zero value is ready to use.
type Options struct {
	// Runner holds the options that the applies ran with. The store, workspace and variables
	// must be the same. If its Inspector is a [statelock.VersionLister], past versions of the
	// state are read from the bucket.
	Runner safeapply.Options

	// Logs are files that hold the output of applies that tfsafe did not run,
	// plain or -json, of up to 256 MiB each. While applies are on hold, every
	// step but Report remembers them for the steps that follow.
	Logs []string
	// Trail adds the cloud's own record of who did what to the report.
	Trail liveness.Trail
	// AskProviders has each object's provider read its entry, on a scratch copy of
	// the state. That tells nothing about an object that no version has, nor about
	// types that live only in state, such as terraform_data and random_password.
	AskProviders bool
	// Verifier checks whether objects exist, where the providers were not asked or could not
	// say. With neither, existence is unknown.
	Verifier Verifier
	// Since moves the start of the incident back. By default it is the start of
	// the first apply that is held, or the first time in a log. Forks are looked
	// for in the last 7 days, or since then if that is longer.
	Since time.Time

	// EvidenceDir is where copies are kept, in a directory per state. They hold
	// secrets. The default is secrets/evidence in the store's directory, or in
	// that of [store.Default] if the store is remote.
	EvidenceDir string

	// By names whoever decides, for the audit trail. The default is user@host,
	// which is not enough for an attestation.
	By string
	// DryRun makes each step run its checks and report what it would do. State, holds,
	// evidence and the audit trail stay as they are.
	DryRun bool
}

// A flag such as -target, -refresh=false or -force would defeat a check. So
// withoutInheritedFlags returns o's environment with only the variables left in
// TF_CLI_ARGS. Imports get the same variables as plans.
func withoutInheritedFlags(dir string, o *safeapply.Options) (map[string]string, error) {
	tf, err := tfcli.New(tfcli.Config{Dir: dir, Binary: o.Binary, Env: o.Env, CleanEnv: o.CleanEnv})
	if err != nil {
		return nil, err
	}
	flags, err := tf.CheckedFlags("plan")
	if err != nil {
		return nil, err
	}
	kept := map[string]string{}
	for _, flag := range flags {
		if flag.Name == "var" || flag.Name == "var-file" {
			kept[flag.Variable] += " " + plain.Word("-"+flag.Name+"="+flag.Value)
		}
	}
	variables := kept["TF_CLI_ARGS"] + kept["TF_CLI_ARGS_plan"]
	return overlay(o.Env, map[string]string{
		"TF_CLI_ARGS": "", "TF_CLI_ARGS_state_push": "", "TF_CLI_ARGS_graph": "",
		"TF_CLI_ARGS_plan": variables, "TF_CLI_ARGS_import": variables,
	}), nil
}

func overlay(env, over map[string]string) map[string]string {
	merged := map[string]string{}
	maps.Copy(merged, env)
	maps.Copy(merged, over)
	return merged
}
