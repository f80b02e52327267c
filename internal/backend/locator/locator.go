// Package locator says which state some records are about, and how to reach it with no checkout.
//
// Whoever can write a store can write a locator. So one is only ever shown, and never decides where credentials are sent.
package locator

import (
	"cmp"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/tfsafe/tfsafe/internal/backend/address"
	"github.com/tfsafe/tfsafe/internal/redact"
	"github.com/tfsafe/tfsafe/statelock"
)

// A Locator holds no secret. The zero value names no state.
type Locator struct {
	State statelock.State `json:"state"`
	// Settings say where the state and its lock are, as [statelock.NewBackend] takes them. They are nil if that is not known.
	Settings map[string]string `json:"settings,omitzero"`
}

// IsZero reports whether l names no state.
func (l Locator) IsZero() bool { return l.State == statelock.State{} }

// placeSettings lists each backend's settings, each with the variables that stand in for it.
var placeSettings = map[statelock.BackendType][]string{
	statelock.S3: {
		"bucket", "key", "workspace_key_prefix", "region AWS_REGION AWS_DEFAULT_REGION", "use_lockfile", "dynamodb_table",
		"use_path_style", "force_path_style", "dynamodb_endpoint",
	},
	statelock.GCS: {"bucket", "prefix", "universe_domain GOOGLE_BACKEND_UNIVERSE_DOMAIN GOOGLE_CLOUD_UNIVERSE_DOMAIN"},
	statelock.Azure: {
		"storage_account_name", "container_name", "key", "resource_group_name", "use_azuread_auth",
		"environment ARM_ENVIRONMENT", "metadata_host ARM_METADATA_HOSTNAME ARM_METADATA_HOST",
	},
	statelock.Postgres:   {"schema_name PG_SCHEMA_NAME", "table_name PG_TABLE_NAME"},
	statelock.Kubernetes: {"secret_suffix", "namespace KUBE_NAMESPACE", "config_context KUBE_CTX"},
	statelock.Consul:     {"path", "address CONSUL_HTTP_ADDR", "scheme", "datacenter"},
	statelock.HTTP: {
		"address TF_HTTP_ADDRESS", "lock_address TF_HTTP_LOCK_ADDRESS", "unlock_address TF_HTTP_UNLOCK_ADDRESS", "lock_method", "unlock_method",
	},
	statelock.Local:  {},
	statelock.Remote: {"hostname", "organization"},
	statelock.Cloud:  {"hostname TF_CLOUD_HOSTNAME", "organization TF_CLOUD_ORGANIZATION"},
}

// Of returns the locator of a backend's state.
func Of(b *statelock.Backend) Locator {
	l := Locator{State: b.State()}
	known, isKnown := placeSettings[b.Type()]
	if !isKnown {
		return l
	}
	settings := derivedSettings(b)
	for _, entry := range known {
		names := strings.Fields(entry)
		settings[names[0]] = cmp.Or(settings[names[0]], b.Setting(names[0], names[1:]...))
	}
	l.Settings = map[string]string{}
	for name, value := range settings {
		isServer := strings.HasSuffix(name, "address") || strings.HasSuffix(name, "endpoint") || name == "metadata_host"
		if isServer && mayHoldSecret(value) {
			return Locator{State: l.State} // without it, the rest could name another state
		}
		if value != "" || name == "workspace_key_prefix" && b.Has(name) {
			l.Settings[name] = value
		}
	}
	return l
}

func mayHoldSecret(server string) bool {
	return strings.ContainsAny(server, "@?#") || redact.Path(server) != server
}

// derivedSettings are those that are not just copied.
func derivedSettings(b *statelock.Backend) map[string]string {
	state := b.State()
	switch b.Type() {
	case statelock.S3:
		return map[string]string{"endpoint": address.S3Endpoint(b), "dynamodb_endpoint": b.Setting("endpoints.dynamodb")}
	case statelock.GCS:
		return map[string]string{"storage_custom_endpoint": address.GCSEndpoint(b)}
	case statelock.Local:
		if state.Workspace == statelock.DefaultWorkspace {
			return map[string]string{"path": state.Location}
		}
		return map[string]string{"workspace_dir": filepath.Dir(filepath.Dir(state.Location))}
	case statelock.Remote, statelock.Cloud:
		w, _ := address.HCP(b, b.Type() == statelock.Cloud) // the state could be identified
		return map[string]string{"workspaces": "{name = " + strconv.Quote(w.Name) + "}"}
	}
	return map[string]string{}
}
