package safeapply

// PlanOptions say what to plan.
type PlanOptions struct {
	// Out is where to save the plan, with its manifest at Out + ".tfsafe.json".
	// A plan holds secrets. Without Out, it is kept only in memory.
	Out string
	// Targets and Replace are resource addresses, as for -target and -replace.
	Targets, Replace []string
	// Destroy and RefreshOnly are Terraform's planning modes.
	Destroy, RefreshOnly bool
	// CreateWorkspace lets the plan create its workspace. A missing one is otherwise
	// [ErrNoWorkspace], since a mistyped name would build everything again.
	CreateWorkspace bool
	// NoLock makes [Runner.Plan] take no lock, wait for nobody and need no write access. The plan can be applied
	// like any other. On gcs, azurerm and pg the state must exist, unless CreateWorkspace is set. [Runner.Run] refuses it.
	NoLock bool

	// Bind names files and folders that the apply reads and the plan does not
	// hold, such as a zip of code. They are relative to the runner's directory. The
	// plan is refused unless they are still as they were when planning ended.
	Bind []string
	// After names the root modules whose outputs this one reads. The plan, even an
	// empty one, is refused once any of their outputs has changed.
	After []Upstream
	// Commit is the revision that is being planned, for [Policy.ExpectCommit] and the record
	// of what is deployed. By default git is asked, if the directory is in a checkout.
	Commit string
	// CheckPolicy returns a [PlanError] with a plan that breaks [Options.Policy]. With
	// or without it, such a plan is saved, so that it can be shown, and can never be applied.
	CheckPolicy bool
}

// An Upstream is a root module that another depends on. Its state is the one
// that its directory is initialised for, or would be by a plain init.
type Upstream struct {
	// Dir is relative to the runner's directory.
	Dir string `json:"dir"`
	// Workspace defaults to the name of the runner's own.
	Workspace string `json:"workspace"`
}
