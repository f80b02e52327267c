package doctor

import (
	"context"
	"maps"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
)

func (e *exam) checkBinary(ctx context.Context) {
	if e.noBinary != nil {
		e.add(Warning, Binary, place{}, e.noBinary.Error(), "install Terraform or OpenTofu, or name the binary")
		return
	}
	version, err := e.cli.Version(ctx)
	e.product = version.Product
	switch {
	case err != nil:
		e.add(Warning, Binary, place{}, e.quote(err.Error()), "name a binary that works")
	case !e.cli.IsDirect():
		e.add(Warning, Binary, place{}, e.cli.Binary()+" stands in for Terraform. "+standInRisk(),
			"name the real binary if you can; with hashicorp/setup-terraform, set terraform_wrapper: false")
	}
}

func standInRisk() string {
	const risk = "an interrupt may not reach it, and its end cannot be proven, so a crash needs a person to remove the lock"
	if runtime.GOOS != "linux" {
		return "Only on Linux can tfsafe find the process behind it, so here " + risk
	}
	return "tfsafe finds and signals the real process behind a script or a version manager. If that runs out of sight, as in a container, " + risk
}

func (e *exam) checkInheritedFlags() {
	for _, entry := range slices.Concat(os.Environ(), slices.Collect(maps.Keys(e.opts.Env))) {
		variable, _, _ := strings.Cut(entry, "=")
		if !strings.HasPrefix(variable, "TF_CLI_ARGS") {
			continue
		}
		flags, err := tfcli.InheritedFlags(e.cli.Getenv, strings.TrimPrefix(variable, "TF_CLI_ARGS_"))
		if err != nil {
			e.cannotTell(LockFlag, place{}, "whether the environment turns locking off", err.Error(), "correct the variable")
		}
		for _, flag := range flags {
			if flag.Name == "lock" && flag.Check() != nil {
				severity := Error
				if flag.Variable == "TF_CLI_ARGS_plan" {
					severity = Warning // a plan writes no state, but tfsafe refuses to run with this
				}
				e.add(severity, LockFlag, place{}, flag.Variable+" holds -lock=false, which turns state locking off", lockFlagFix)
			}
		}
	}
}

const storeFix = "set store in .tfsafe.hcl, or TFSAFE_STORE, to one that every run shares"

func (e *exam) checkStore() {
	if why := e.whyStoreIsNeeded(); why != "" && e.onCI() && !e.opts.CustomStore {
		e.add(Warning, DefaultStore, place{}, why, storeFix)
	}
}

// needNoStore are the backends that have a place for records: beside the state or, for a state on this machine, the user's directory.
var needNoStore = []statelock.BackendType{statelock.S3, statelock.GCS, statelock.Azure, statelock.Postgres, statelock.Local, "inmem"}

// whyStoreIsNeeded returns "" if no root is known to need a named store.
func (e *exam) whyStoreIsNeeded() string {
	i := slices.IndexFunc(e.roots, func(m Module) bool { return m.Backend != "" && !slices.Contains(needNoStore, m.Backend) })
	if i < 0 {
		return ""
	}
	return "no store is named, and records cannot live beside a state on the " + string(e.roots[i].Backend) + " backend, so tfsafe refuses to write to it"
}

func (e *exam) onCI() bool {
	ci, _ := strconv.ParseBool(e.cli.Getenv("CI"))
	azure, _ := strconv.ParseBool(e.cli.Getenv("TF_BUILD"))
	return ci || azure || liveness.DetectOrigin(e.cli.Getenv).Job != nil
}
