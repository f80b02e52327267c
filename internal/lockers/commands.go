// Package lockers says which Terraform commands, and which processes on this machine, can have taken a lock.
package lockers

import (
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/statelock"
)

// OperationImport is what an import calls its lock. It has no name of its own, and a console's is the same.
const OperationImport statelock.Operation = "OperationTypeInvalid"

// takers lists, for each operation that a lock can name, the commands that name it.
var takers = map[statelock.Operation][]string{
	statelock.OperationPlan:       {"plan", "apply", "destroy", "query"},
	statelock.OperationApply:      {"plan", "apply", "destroy"},
	OperationImport:               {"import", "console"},
	"OperationTypeRefresh":        {"refresh"},
	"taint":                       {"taint"},
	"untaint":                     {"untaint"},
	"state-rm":                    {"state rm", "state remove"},
	"state-mv":                    {"state mv", "state move"},
	"state-push":                  {"state push"},
	"state-replace-provider":      {"state replace-provider", "workspace delete", "env delete"},
	"workspace-delete":            {"workspace delete", "env delete"},
	"workspace-new":               {"workspace new", "env new"},
	"migration source state":      {"init"},
	"migration destination state": {"init"},
}

var (
	groups = []string{"state", "workspace", "env"}
	// stateless commands never open a backend.
	stateless = strings.Fields("fmt get login logout metadata modules test validate version")
	others    = strings.Fields("apply console destroy force-unlock graph import init output plan providers query refresh show taint untaint")
)

// Command returns the command in a process's arguments, such as "state rm", or "" if it knows none.
func Command(args []string) string {
	for i, arg := range args {
		switch {
		case slices.Contains(groups, arg) && i+1 < len(args):
			return arg + " " + args[i+1]
		case slices.Contains(stateless, arg), slices.Contains(others, arg):
			return arg
		}
	}
	return ""
}

// Takes reports whether the command is known to lock for the operation.
func Takes(command string, operation statelock.Operation) bool {
	return slices.Contains(takers[operation], command)
}

// CouldTake is false if the command is known not to lock for the operation.
func CouldTake(command string, operation statelock.Operation) bool {
	if _, known := takers[operation]; known {
		return Takes(command, operation)
	}
	return !slices.Contains(stateless, command)
}

// MayAsk reports whether the command may keep its lock while it waits for a person's answer.
func MayAsk(command string) bool { return command == "init" || command == "state replace-provider" }

// Locks reports whether the command is known to lock for any operation.
func Locks(command string) bool {
	for operation := range takers {
		if Takes(command, operation) {
			return true
		}
	}
	return false
}
