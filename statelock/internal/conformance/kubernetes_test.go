package conformance

import (
	"net/http"
	"testing"

	"github.com/tfsafe/tfsafe/internal/kubeconfig"
	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/statelock"
	"github.com/tfsafe/tfsafe/statelock/kubelock"
)

func TestKubernetes(t *testing.T) {
	t.Parallel()
	cluster, removals := testlab.Kubernetes(t), newGate()
	settings := testlab.Settings{"secret_suffix": "app", "config_path": cluster.Kubeconfig}
	config := must(kubeconfig.ForBackend(readRecorded(t, statelock.Kubernetes, settings)))(t)
	client := removals.client(must(config.Client())(t).Transport, method(http.MethodPut))
	conform(t, backend{
		block: block(statelock.Kubernetes, "secret_suffix = \"app\"\nnamespace = \"kube-public\"\nconfig_path = %q", cluster.Kubeconfig),
		open:  kubelock.Opener(client, config.Server), workspaces: bothWorkspaces, removals: removals,
	})
	wantDoubt(t, recorded(t, kubelock.Opener(client, config.Server+"/not/the/api"), statelock.Kubernetes, settings), "404")
}
