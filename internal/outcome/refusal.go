package outcome

import (
	"strings"

	"github.com/tfsafe/tfsafe/internal/tfmsg"
)

// A Refusal is a check that Terraform makes before it does any work.
type Refusal int

// The refusals that tfsafe recognises.
const (
	NoRefusal Refusal = iota
	StalePlan
	OtherLineage
	OtherVariables
	// BadVariable means that a variable has no value, or one that cannot be used.
	BadVariable
	RemoteExecution
	// NotInstalled means that a module or a provider has changed since the last init.
	NotInstalled
)

var refusals = map[string]Refusal{
	"Saved plan is stale":                                StalePlan,
	"Saved plan does not match the given state":          OtherLineage,
	"Can't change variable when applying a saved plan":   OtherVariables,
	"Mismatch between input and plan variable value":     OtherVariables,
	"No value for required variable":                     BadVariable,
	"Invalid value for input variable":                   BadVariable,
	"Value for undeclared variable":                      BadVariable,
	"Saving a generated plan is currently not supported": RemoteExecution,
	"Module not installed":                               NotInstalled,
	"Module source has changed":                          NotInstalled,
	"Module version requirements have changed":           NotInstalled,
	"Inconsistent dependency lock file":                  NotInstalled,
	"Required plugins are not installed":                 NotInstalled,
	"Missing required provider":                          NotInstalled,
}

// RefusalIn recognises a refusal by its summary.
func RefusalIn(d tfmsg.Diagnostic) Refusal {
	for summary, refusal := range refusals {
		if d.IsError && d.Address == "" && strings.HasPrefix(d.Summary, summary) {
			return refusal
		}
	}
	return NoRefusal
}
