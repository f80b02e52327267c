package settings

import (
	"time"

	"github.com/tfsafe/tfsafe/changelock"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/statelock"
)

// Protect is the one setting whose values add up, from every place that gives some.
const Protect = "protect"

// All are the settings, in the order in which they are read: a probe's switch comes before the rest of it.
var All = []Setting{
	{
		Name: "store", Group: Common, Guard: true,
		Help:  "`where` to keep records: a path, or a URL such as s3://BUCKET/PREFIX (default: as in .tfsafe.hcl, or beside the state)",
		Field: text(func(t Target) *string { return t.Store }),
	},
	{
		Name: "binary", Group: Common, NotInFiles: NamesProgram,
		Help:  "the `program` to run (default terraform, or else tofu)",
		Field: text(func(t Target) *string { return &t.Binary }),
	},
	{
		Name: "workspace", Group: Common, Guard: true, NotInFiles: ChoosesState,
		Help:  "the workspace's `name` (default TF_WORKSPACE, or the selected one)",
		Field: text(func(t Target) *string { return &t.Workspace }),
	},
	{
		Name: "backend", Group: Backend, Guard: true, NotInFiles: ChoosesState,
		Help:  "use no checkout: the backend's `TYPE`, such as s3, with all its settings in --backend-config",
		Field: text(func(t Target) *statelock.BackendType { return &t.Backend }),
	},
	{
		Name: "backend_config", Group: Terraform, Guard: true, NotInFiles: ChoosesState,
		Help:  "a backend setting, as `NAME=VALUE`, or a file of them, relative to --dir (repeatable)",
		Field: backendConfig,
	},
	{
		Name: "var", Group: Terraform, Guard: true, NotInFiles: ChoosesState,
		Help:  "set a variable, as `NAME=VALUE` (repeatable)",
		Field: variables,
	},
	{
		Name: "var_file", Group: Terraform, Guard: true, NotInFiles: ChoosesState,
		Help:  "read variables from a `file`, relative to --dir (repeatable)",
		Field: texts(func(t Target) *[]string { return &t.VarFiles }),
	},
	{
		Name: "parallelism", Group: Planning, NotInFiles: OneCommand,
		Help:  "limit concurrent operations (default: Terraform's)",
		Field: single(Count, parseCount, func(t Target) *int { return &t.Parallelism }),
	},
	{
		Name: "lock_timeout", Group: Lock,
		Help:  "the whole time to wait, in the queue and for the lock (default: measured, per holder)",
		Field: single(Duration, parseWait, func(t Target) *time.Duration { return &t.LockTimeout }),
	},
	{
		Name: "wait_while_alive", Group: Lock,
		Help:  "wait past the measured timeout for a holder that is proven alive",
		Field: boolean(func(t Target) *bool { return &t.WaitWhileAlive }),
	},
	{
		Name: "no_lock_defence", Group: Lock,
		Help:  "neither sign the lock nor put it back if it is removed",
		Field: boolean(func(t Target) *bool { return &t.NoLockDefence }),
	},
	{
		Name: "reclaim", Group: Lock,
		Help:  "remove a lock whose holder is proven dead",
		Field: boolean(func(t Target) *bool { return &t.Reclaim }),
	},
	{
		Name: "save_state", Group: Lock,
		Help:  "`when` to save state in an apply: after each resource, as terraform does, or auto, which is each where that costs little",
		Field: single(Text, parseSaveState, func(t Target) *safeapply.SaveState { return &t.SaveState }),
	},
	{
		Name: "kill_after", Group: Lock,
		Help:  "kill a Terraform that takes longer to stop, leaving its lock and losing its work (default: never)",
		Field: single(Duration, parsePositive, func(t Target) *time.Duration { return &t.KillAfter }),
	},
	{
		Name: "interrupt_on_lock_loss", Group: Lock,
		Help:  "interrupt an apply whose lock is taken away, instead of letting it finish",
		Field: boolean(func(t Target) *bool { return &t.InterruptOnLockLoss }),
	},
	{
		Name: "max_age", Group: Policy, Guard: true,
		Help:  "refuse a plan older than this",
		Field: single(Duration, parsePositive, func(t Target) *time.Duration { return &t.Policy.MaxAge }),
	},
	{
		Name: "max_destroy", Group: Policy, Guard: true,
		Help:  "refuse a plan that destroys or replaces more than `N` resources (default: no limit)",
		Field: single(Count, parseLimit, func(t Target) **int { return &t.Policy.MaxDestroy }),
	},
	{
		Name: Protect, Group: Policy, Guard: true,
		Help:  "refuse a plan that destroys, replaces or forgets this `address` (repeatable; adds to .tfsafe.hcl; * matches any text)",
		Field: texts(func(t Target) *[]string { return &t.Policy.Protected }),
	},
	{
		Name: "refuse_recreate", Group: Policy, Guard: true,
		Help:  "refuse a plan that recreates what was deleted outside Terraform",
		Field: boolean(func(t Target) *bool { return &t.Policy.RefuseRecreate }),
	},
	{
		Name: "expect_commit", Group: Policy, Guard: true, NotInFiles: OneCommand,
		Help:  "refuse a plan that was not made from this commit's `SHA`, with nothing uncommitted",
		Field: text(func(t Target) *string { return &t.Policy.ExpectCommit }),
	},
	{
		Name: "rollback_from", Group: Policy, NotInFiles: OneCommand,
		Help:  "go ahead with a plan that undoes what is deployed, if that is this commit's `SHA` (or this run, if it has none)",
		Field: text(func(t Target) *string { return &t.RollbackFrom }),
	},
	{
		Name: "expect_digest", Group: SavedPlan, Guard: true, NotInFiles: OneCommand,
		Help:  "refuse a plan file whose SHA-256 is not this `digest`",
		Field: text(func(t Target) *string { return &t.Policy.ExpectDigest }),
	},
	{
		Name: "change", Group: Change, NotInFiles: OneCommand,
		Help:  "the `ID` of the pull request that this belongs to",
		Field: text(func(t Target) *string { return &t.Change }),
	},
	{
		Name: "change_policy", Group: Change,
		Help:  "when a change locks, as `[PATTERN[:WORKSPACE]=]POLICY`: strict, apply, merge or none (repeatable)",
		Field: list(changelock.ParseRule, func(t Target) *[]changelock.Rule { return &t.ChangeLocks.Rules }),
	},
	{
		Name: "change_scope", Group: Change,
		Help:  "how much a change locks: its `SCOPE` is state (the default), or resource",
		Field: single(Text, changelock.ParseScope, func(t Target) *changelock.Scope { return &t.ChangeLocks.Scope }),
	},
	{
		Name: "probe_cloudtrail", Group: Probe,
		Help:  "look for the holder's calls in AWS CloudTrail",
		Field: boolean(func(t Target) *bool { return &t.CloudTrail }),
	},
	{
		Name: "cloudtrail_region", Group: Probe, PartOf: "probe_cloudtrail",
		Help:  "search CloudTrail in `REGION` (repeatable; default: the configured region)",
		Field: commaList(func(t Target) *[]string { return &t.CloudTrailRegions }),
	},
	{
		Name: "cloudtrail_user", Group: Probe, PartOf: "probe_cloudtrail",
		Help:  "IAM user or role session `NAME` of a holder that tfsafe did not start",
		Field: text(func(t Target) *string { return &t.CloudTrailUser }),
	},
	{
		Name: "cloudtrail_window", Group: Probe, PartOf: "probe_cloudtrail",
		Help:  "how long a CloudTrail event counts as a sign of life (default 20m)",
		Field: single(Duration, parseDuration, func(t Target) *time.Duration { return &t.CloudTrailWindow }),
	},
	{
		Name: "probe_github", Group: Probe,
		Help:  "ask GitHub Actions about the holder's job (reads GH_TOKEN or GITHUB_TOKEN, and GITHUB_API_URL)",
		Field: boolean(func(t Target) *bool { return &t.GitHub }),
	},
	{
		Name: "github_repo", Group: Probe, PartOf: "probe_github",
		Help:  "search `OWNER/NAME` for a job on the lock's host (repeatable; default: GITHUB_REPOSITORY)",
		Field: commaList(func(t Target) *[]string { return &t.GitHubRepositories }),
	},
	{
		Name: "probe_gitlab", Group: Probe,
		Help:  "ask GitLab CI about the holder's job (reads GITLAB_TOKEN, and GITLAB_HOST or CI_SERVER_URL)",
		Field: boolean(func(t Target) *bool { return &t.GitLab }),
	},
	{
		Name: "gitlab_project", Group: Probe, PartOf: "probe_gitlab",
		Help:  "search `PROJECT`, an ID or path, for a job on the lock's host (repeatable; default: CI_PROJECT_ID)",
		Field: commaList(func(t Target) *[]string { return &t.GitLabProjects }),
	},
	{
		Name: "probe_kubernetes", Group: Probe,
		Help:  "ask Kubernetes about the holder's pod (finds the cluster as kubectl does)",
		Field: boolean(func(t Target) *bool { return &t.Kubernetes }),
	},
	{
		Name: "kubernetes_namespace", Group: Probe, PartOf: "probe_kubernetes",
		Help:  "search `NAMESPACE` for a pod named like the lock's host (repeatable; default: the current one)",
		Field: commaList(func(t Target) *[]string { return &t.KubernetesNamespaces }),
	},
	{
		Name: "probe_ec2", Group: Probe,
		Help:  "ask EC2 whether the holder's instance is terminated (needs ec2:DescribeInstances)",
		Field: boolean(func(t Target) *bool { return &t.EC2 }),
	},
	{
		Name: "job_url", Group: Probe, NotInFiles: OneCommand,
		Help:  "`URL` of the GitHub Actions or GitLab CI job that you believe holds the lock",
		Field: text(func(t Target) *string { return &t.JobURL }),
	},
	{
		Name: "probe_command", Group: Probe, NotInFiles: NamesProgram,
		Help:  "ask `PROGRAM` about the holder: JSON in, JSON out (repeatable)",
		Field: texts(func(t Target) *[]string { return &t.Commands }),
	},
}
