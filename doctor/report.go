package doctor

import (
	"fmt"
	"slices"

	"github.com/tfsafe/tfsafe/statelock"
)

// A Report is the result of [Check] or [CheckRepository].
type Report struct {
	// Root is the top of the git checkout, or else the directory checked.
	Root string `json:"root"`
	// Findings has the most severe first.
	Findings []Finding `json:"findings"`
	// Modules are the root modules and Terragrunt units that were examined.
	Modules []Module `json:"modules"`
	// Suppressed are the findings that .tfsafe-ignore.hcl accepts. They are left out of Findings.
	Suppressed []Suppressed `json:"suppressed"`
	// Unseen says, in sentences, what the report does not cover.
	Unseen []string `json:"unseen"`
}

// A Module is a directory with a state of its own.
type Module struct {
	// Dir is slash-separated and starts from [Report.Root].
	Dir        string `json:"dir"`
	Terragrunt bool   `json:"terragrunt,omitempty"`
	// Backend is empty if it cannot be told.
	Backend statelock.BackendType `json:"backend,omitempty"`
}

// Suppressed is a finding that a team has accepted, and why.
type Suppressed struct {
	Finding
	Reason string `json:"reason"`
}

// Groups returns the findings in order, grouping those that differ only in their file and line.
func (r Report) Groups() (groups [][]Finding) {
	index := map[Finding]int{}
	for _, f := range r.Findings {
		kind := f
		kind.File = ""
		kind.Line = 0
		if _, seen := index[kind]; !seen {
			index[kind] = len(groups)
			groups = append(groups, nil)
		}
		groups[index[kind]] = append(groups[index[kind]], f)
	}
	return groups
}

// HasErrors reports whether any finding is an [Error].
func (r Report) HasErrors() bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Severity == Error })
}

// A Finding is one result of a check. Its text is safe to print.
type Finding struct {
	Check    CheckID  `json:"check"`
	Severity Severity `json:"severity"`
	// File is slash-separated and starts from [Report.Root]. It and Line may be unset.
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Message string `json:"message"`
	Fix     string `json:"fix,omitempty"`
}

// String returns the finding as a compiler would, without the fix.
func (f Finding) String() string {
	var where string
	switch {
	case f.Line > 0:
		where = fmt.Sprintf("%s:%d: ", f.File, f.Line)
	case f.File != "":
		where = f.File + ": "
	}
	return fmt.Sprintf("%s%s: %s [%s]", where, f.Severity, f.Message, f.Check)
}

// A Severity is how much a finding matters.
type Severity string

// The severities.
const (
	// Error means that the state is unprotected or unusable now.
	Error Severity = "error"
	// Warning means that the protection can fail.
	Warning Severity = "warning"
	// Info is something harmless, a check that passed live, or a minor one that could not be made.
	Info Severity = "info"
)

func (s Severity) rank() int { return slices.Index([]Severity{Error, Warning, Info}, s) }

// A CheckID names a check. Scripts may rely on the values; later releases add more.
type CheckID string

// The checks.
const (
	Locking         CheckID = "locking"
	LockFlag        CheckID = "lock_flag"
	StateInGit      CheckID = "state_in_git"
	LockCredentials CheckID = "lock_credentials"
	SharedState     CheckID = "shared_state"
	StateFormat     CheckID = "state_format"
	LocalBackend    CheckID = "local_backend"
	DynamoDBOnly    CheckID = "dynamodb_only"
	Encryption      CheckID = "encryption"
	Versioning      CheckID = "versioning"
	LockExpiry      CheckID = "lock_expiry"
	ForceUnlock     CheckID = "force_unlock"
	UnsavedPlan     CheckID = "unsaved_plan"
	Concurrency     CheckID = "concurrency"
	Binary          CheckID = "binary"
	DefaultStore    CheckID = "default_store"
	Suppression     CheckID = "suppression"
)

// The checks that can be suppressed. The first list depends only on files, and the second
// on where the doctor runs.
var (
	fileChecks  = []CheckID{StateInGit, DynamoDBOnly, ForceUnlock, UnsavedPlan, Concurrency, Locking, LockFlag, SharedState}
	otherChecks = []CheckID{LockCredentials, StateFormat, LocalBackend, Encryption, Versioning, LockExpiry, Binary, DefaultStore}
)
