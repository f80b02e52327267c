// Package settings is the table of what can be set by a flag, a TFSAFE_* variable or
// .tfsafe.hcl. Package auto reads values through it, and the command line makes its flags from it.
package settings

import (
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/safeapply"
)

// A Setting is one flag, variable and attribute of .tfsafe.hcl.
type Setting struct {
	// Name is as in a file, such as lock_timeout.
	Name string
	// Help is the flag's. A word in backquotes names its value.
	Help  string
	Group Group
	Field Field
	// PartOf is the switch of the probe that this setting belongs to.
	PartOf string
	// Guard marks a setting whose variable may not be empty. CI systems set a variable to nothing when
	// its source is missing, and that must not turn a check off, or choose another state or store.
	Guard bool
	// NotInFiles is empty if a file may hold the setting.
	NotInFiles Reason
}

// Flag returns the name of the setting's flag, without dashes before it.
func (s Setting) Flag() string { return strings.ReplaceAll(s.Name, "_", "-") }

// Variable returns the name of the variable for a setting, or for any flag.
func Variable(name string) string {
	return "TFSAFE_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

// A Group is settings that a command takes together.
type Group int

// The groups.
const (
	Common    Group = iota // every command
	Terraform              // what Terraform may need merely to open a state
	Planning               // commands that plan or apply
	Backend                // commands that can do without a checkout
	Lock
	Probe
	Change
	Policy
	SavedPlan
)

// A Reason says why no file may hold a setting. A file applies to everyone who
// checks the repository out, and to every command.
type Reason string

// The reasons.
const (
	ChoosesState Reason = "can choose a state"
	NamesProgram Reason = "names a program to run"
	OneCommand   Reason = "is a decision about one command"
)

// A Target points to the parts of an auto.Config.
type Target struct {
	Store *string
	*ProbeFields
	*safeapply.Options
}

// ProbeFields is auto.Probes, which documents the fields. That package converts one to
// the other, so the compiler keeps them the same.
type ProbeFields struct {
	CloudTrail           bool
	CloudTrailRegions    []string
	CloudTrailUser       string
	CloudTrailWindow     time.Duration
	GitHub               bool
	GitHubRepositories   []string
	GitLab               bool
	GitLabProjects       []string
	JobURL               string
	Kubernetes           bool
	KubernetesNamespaces []string
	EC2                  bool
	Commands             []string
}
