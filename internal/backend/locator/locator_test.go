package locator_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/backend/locator"
	"github.com/tfsafe/tfsafe/statelock"
)

func TestSettingsLeadBackToTheStateAndHoldNoSecret(t *testing.T) {
	type settings = map[string]string
	for _, c := range []struct {
		kind      statelock.BackendType
		workspace string
		given     settings
		unknown   bool
	}{
		{kind: statelock.S3, workspace: "prod", given: settings{
			"bucket": "b", "key": "k", "region": "cn-north-1", "workspace_key_prefix": "", "use_lockfile": "true",
			"secret_key": "hunter2", "endpoints": `{s3 = "http://127.0.0.1:9000"}`,
		}},
		{kind: statelock.GCS, workspace: "prod", given: settings{"bucket": "b", "prefix": "p", "encryption_key": "hunter2"}},
		{kind: statelock.Azure, given: settings{"storage_account_name": "a", "container_name": "c", "key": "k", "environment": "china", "access_key": "hunter2"}},
		{kind: statelock.Consul, given: settings{"path": "p", "datacenter": "d", "access_token": "hunter2"}},
		{kind: statelock.Cloud, given: settings{"organization": "o", "workspaces": `{name = "w"}`, "token": "hunter2"}},
		{kind: statelock.Local, workspace: "prod", given: settings{"workspace_dir": t.TempDir()}},
		{kind: statelock.HTTP, given: settings{"address": "http://127.0.0.1/s", "lock_address": "http://127.0.0.1/l", "password": "hunter2"}},
		{kind: statelock.HTTP, given: settings{"address": "http://ci:hunter2@127.0.0.1/s"}, unknown: true},
		{kind: statelock.HTTP, given: settings{"address": "http://127.0.0.1/s", "lock_address": "http://127.0.0.1/l?token=hunter2"}, unknown: true},
	} {
		opts := &statelock.BackendOptions{Dir: t.TempDir(), Workspace: c.workspace, Getenv: func(string) string { return "" }}
		original, err := statelock.NewBackend(c.kind, c.given, nil, opts)
		if err != nil {
			t.Fatal(err)
		}
		l := locator.Of(original)
		if strings.Contains(fmt.Sprint(l), "hunter2") || c.unknown != (l.Settings == nil) {
			t.Errorf("%s: the locator is %v", c.kind, l)
		}
		if c.unknown {
			continue
		}
		again, err := statelock.NewBackend(l.State.Backend, l.Settings, nil, opts)
		if err != nil || again.State() != original.State() || again.CheckLocking() != nil {
			t.Errorf("%v leads to %v (error: %v), want %s with its lock", l.Settings, again, err, original)
		}
	}
}
