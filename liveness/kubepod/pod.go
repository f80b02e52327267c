package kubepod

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/lazy"
)

const maxReply = 8 << 20

// objectName is what Kubernetes allows in a name, and is safe in a URL's path.
var objectName = lazy.MustCompile(`^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$`)

// witnessedEnds are the reasons that a runtime gives when it saw a container
// exit. Others can be made up for one that has merely been lost, as the kubelet's
// ContainerStatusUnknown is, and virtual-kubelet's Terminated and NotFound.
var witnessedEnds = []string{"Completed", "Error", "OOMKilled"}

// pod is the part of a core/v1 Pod that the probe reads.
type pod struct {
	Metadata struct{ Namespace, Name, UID string }
	Status   struct {
		Phase                      string
		InitContainerStatuses      []container
		ContainerStatuses          []container
		EphemeralContainerStatuses []container
	}
}

type container struct {
	Name             string
	State, LastState struct {
		Running    *struct{ StartedAt time.Time }
		Terminated *termination
	}
}

type termination struct {
	Reason     string
	ExitCode   int
	FinishedAt time.Time
}

func (p *pod) String() string { return p.Metadata.Namespace + "/" + p.Metadata.Name }

func (p *pod) containers() []container {
	return slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses, p.Status.EphemeralContainerStatuses)
}

// endAfter returns the end of the incarnation of c that was running at t, or of
// a later one, or else nil. A container keeps its name when it is restarted, so
// an earlier end says nothing. t and the kubelet's times share the node's clock.
func (c container) endAfter(t time.Time) *termination {
	if t.IsZero() || c.State.Running != nil && !c.State.Running.StartedAt.After(t) {
		return nil
	}
	for _, end := range []*termination{c.LastState.Terminated, c.State.Terminated} {
		if end != nil && slices.Contains(witnessedEnds, end.Reason) && end.FinishedAt.After(t) {
			return end
		}
	}
	return nil
}

// get returns a pod, or nil if there is none.
func (p *Probe) get(ctx context.Context, namespace, name string) (*pod, error) {
	if !objectName().MatchString(namespace) || !objectName().MatchString(name) {
		return nil, fmt.Errorf("%q is not the name of a pod; check TFSAFE_POD_NAMESPACE and TFSAFE_POD_NAME where the run started", namespace+"/"+name)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, p.server+"/api/v1/namespaces/"+namespace+"/pods/"+name, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", "application/json")
	resp, err := p.client.Do(req)
	if err != nil {
		return nil, fmt.Errorf("asking Kubernetes: %w", err)
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusNotFound {
		return nil, nil
	}
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the API server answered %s for pod %s/%s; check that the credentials may get pods there", resp.Status, namespace, name)
	}
	var got pod
	if err := json.NewDecoder(io.LimitReader(resp.Body, maxReply)).Decode(&got); err != nil {
		return nil, fmt.Errorf("reading pod %s/%s: %w", namespace, name, err)
	}
	return &got, nil
}
