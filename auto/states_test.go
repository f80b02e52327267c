package auto_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/auto"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/internal/testlab/backendlab"
	"github.com/tfsafe/tfsafe/safeapply"
	"github.com/tfsafe/tfsafe/store"
)

func TestStatesUnderABucket(t *testing.T) {
	testlab.Once(t, "starts three servers")
	urls := map[string]string{"s3": "s3://states", "gcs": "gs://states", "azurerm": "azblob://lab/states"}
	for _, kind := range backendlab.Kinds {
		if urls[kind.Name] == "" {
			continue
		}
		t.Run(kind.Name, func(t *testing.T) {
			t.Parallel()
			statesUnder(t, kind.Start(t), urls[kind.Name])
		})
	}
}

func statesUnder(t *testing.T, server backendlab.Server, url string) {
	ctx := t.Context()
	check := func(_ any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	// With no backend block, the environment must give all that it would.
	var env map[string]string
	scheme, _, _ := strings.Cut(url, ":")
	switch scheme {
	case "s3":
		env = map[string]string{"AWS_ENDPOINT_URL": server.URL}
	case "gs":
		env = map[string]string{"GOOGLE_OAUTH_ACCESS_TOKEN": "dummy", "GOOGLE_STORAGE_CUSTOM_ENDPOINT": server.URL}
	default:
		host := regexp.MustCompile(`metadata_host *= "(.*)"`).FindStringSubmatch(server.Block("any"))[1]
		env = map[string]string{"ARM_ACCESS_KEY": testlab.AzureKey, "ARM_METADATA_HOSTNAME": host}
	}
	for _, entry := range server.Env {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	open := func(dir string, opts safeapply.Options) *auto.Runner {
		opts.Binary = testlab.Binary(t)
		opts.Env = env
		r, err := auto.Open(ctx, dir, &auto.Config{Options: opts})
		check(r, err)
		t.Cleanup(r.Close)
		return r
	}
	checkout := func(name string) *auto.Runner {
		r := open(server.Stack(t, name, `resource "terraform_data" "a" {}`).Dir, safeapply.Options{})
		check(nil, r.Init(ctx, nil))
		return r
	}
	check(checkout("applied").Run(ctx, nil))
	check(checkout("held").SetHold(ctx, safeapply.HoldRequest{By: "ana", Reason: "a freeze"}))
	elsewhere, err := store.NewDir(t.TempDir())
	check(elsewhere, err)
	check(checkout("moved").MoveStore(ctx, safeapply.MoveRequest{To: elsewhere, By: "ana"}))

	states, err := auto.StatesUnder(ctx, url, &auto.Config{Options: safeapply.Options{Env: env}})
	if err != nil || len(states) != 3 {
		t.Fatalf("states = %+v, %v; want three", states, err)
	}
	applied, held, moved := states[0], states[1], states[2]
	if applied.Deployed == nil || applied.Attention != nil || len(held.Attention) != 1 || moved.Elsewhere == "" {
		t.Errorf("states = %+v; want one applied, one held and one moved", states)
	}
	for _, row := range states[:2] {
		opts := safeapply.Options{Backend: row.State.Backend, Workspace: row.State.Workspace, BackendConfig: row.BackendConfig}
		status, err := open(t.TempDir(), opts).Status(ctx)
		if err != nil || row.Error+row.Elsewhere != "" || status.State != row.State || status.HoldsUnknown || len(status.Holds) != len(row.Attention) {
			t.Errorf("%+v leads to the status %+v, %v", row, status, err)
		}
	}
}
