package doctor

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/statelock"
)

// stateArguments choose a state. A block that lacks one of the required may get it from init.
var stateArguments = map[statelock.BackendType]struct{ required, optional string }{
	statelock.S3:       {"bucket key", "workspace_key_prefix endpoint endpoints"},
	statelock.GCS:      {"bucket prefix", "storage_custom_endpoint"},
	statelock.Azure:    {"storage_account_name container_name key", "environment metadata_host"},
	statelock.HTTP:     {"address", ""},
	statelock.Postgres: {"conn_str", "schema_name table_name"},
	statelock.Consul:   {"address path", "datacenter"},
}

// writtenState returns a text that is equal for blocks that name one state, or "" if this one's cannot be told. It may hold secrets.
func (b *backend) writtenState() string {
	arguments, known := stateArguments[b.kind]
	if !known || b.opaque {
		return ""
	}
	required := strings.Fields(arguments.required)
	state := string(b.kind)
	for _, name := range append(strings.Fields(arguments.optional), required...) {
		argument := b.block.Arguments[name]
		switch {
		case argument.Computed, argument.Text == "" && slices.Contains(required, name):
			return ""
		case argument.Text != "":
			state += fmt.Sprintf(" %s=%q", name, argument.Text)
		case !argument.Value.IsNull():
			state += fmt.Sprintf(" %s=%#v", name, argument.Value)
		}
	}
	return state
}

// checkSharedState reports a root whose state an earlier one has named. It only warns, since a pipeline may pass each another key.
func (e *exam) checkSharedState(dir string, b *backend) {
	state := b.writtenState()
	// Examples often share a placeholder.
	if state == "" || forOthers().MatchString(e.relative(dir)) {
		return
	}
	first, taken := e.states[state]
	if !taken {
		e.states[state] = dir
		return
	}
	at := b.at("key", "prefix", "path")
	if filepath.Dir(at.file) != dir {
		at = place{file: dir} // many units may include one file
	}
	e.add(Warning, SharedState, at, "this names the same state as "+e.relative(first)+", so an apply in either destroys what the other made",
		"give the newer one a state of its own"+reconfigure+"; if they always use different workspaces, suppress this")
}
