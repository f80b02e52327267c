// Package kubepod asks Kubernetes about the container that holds a lock.
//
// The holder is Alive while its container is reported running, as it still is when its
// node is cut off. It is Dead only if its run record gives the pod's UID, and the kubelet
// reports that this container of that pod exited after the lock was taken. The control
// plane can delete a pod, replace it or mark it Failed without hearing from the node, so
// none of those proves anything.
//
// The client needs permission to get pods.
package kubepod

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/liveness/internal/holder"
)

// Options adjust [New].
type Options struct {
	// Namespaces are searched for a pod named like the host in the lock, when
	// no run record names one. Such a pod can be Alive, but never Dead.
	Namespaces []string
}

// A Probe is a [liveness.Probe] for pods.
type Probe struct {
	client     *http.Client
	server     string
	namespaces []string
}

// New returns a probe that asks the API server at server through client, which
// carries the credentials. It makes no request. opts may be nil.
func New(client *http.Client, server string, opts *Options) (*Probe, error) {
	if client == nil {
		return nil, errors.New("a Kubernetes probe needs a client")
	}
	if u, err := url.Parse(server); err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" {
		return nil, errors.New("the Kubernetes API server must be a URL such as https://kubernetes.default.svc")
	}
	namespaces := slices.Clone(cmp.Or(opts, &Options{}).Namespaces)
	for _, namespace := range namespaces {
		if !objectName().MatchString(namespace) {
			return nil, fmt.Errorf("%q is not the name of a Kubernetes namespace", namespace)
		}
	}
	return &Probe{client: client, server: strings.TrimRight(server, "/"), namespaces: namespaces}, nil
}

// Probe implements [liveness.Probe].
func (p *Probe) Probe(ctx context.Context, h liveness.Holder) (e liveness.Evidence, err error) {
	if recorded := holder.Origin(h).Pod; recorded != nil {
		e, err = p.judgeRecorded(ctx, h, recorded)
	} else {
		e, err = p.searchByHost(ctx, h)
	}
	e.Probe, e.Subject = "kubernetes", liveness.Container
	return e, err
}

func (p *Probe) judgeRecorded(ctx context.Context, h liveness.Holder, recorded *liveness.Pod) (liveness.Evidence, error) {
	pod, err := p.get(ctx, recorded.Namespace, recorded.Name)
	switch {
	case err != nil:
		return liveness.Evidence{}, err
	case pod == nil:
		return found(liveness.Unknown, "pod %s/%s is not in this cluster, but a deleted pod's processes can live on; check its node",
			recorded.Namespace, recorded.Name), nil
	case recorded.UID != "" && pod.Metadata.UID != recorded.UID:
		return found(liveness.Unknown, "pod %s was replaced by another of the same name, and the first may live on; check its node", pod), nil
	}
	containers := pod.containers()
	if recorded.Container != "" {
		containers = slices.DeleteFunc(containers, func(c container) bool { return c.Name != recorded.Container })
	}
	identified := recorded.UID != "" && len(containers) == 1
	if identified {
		if end := containers[0].endAfter(holder.LastSeen(h)); end != nil {
			e := found(liveness.Dead, "the kubelet reports that container %s of pod %s terminated at %s (%s, exit code %d)",
				containers[0].Name, pod, end.FinishedAt.UTC().Format(time.RFC3339), end.Reason, end.ExitCode)
			e.At = end.FinishedAt
			return e, nil
		}
	}
	if e, ok := running(h, pod, containers); ok {
		return e, nil
	}
	if !identified {
		return found(liveness.Unknown, "pod %s is in phase %s, but the run record does not identify its UID and container", pod, pod.Status.Phase), nil
	}
	return found(liveness.Unknown, "pod %s is in phase %s, but its kubelet has not reported that the run's container terminated", pod, pod.Status.Phase), nil
}

func (p *Probe) searchByHost(ctx context.Context, h liveness.Holder) (liveness.Evidence, error) {
	host := holder.Host(h)
	if len(p.namespaces) == 0 || !objectName().MatchString(host) {
		return found(liveness.Unknown, "no run record names a pod; a lock whose host is a pod's name needs a namespace to search"), nil
	}
	var errs []error
	for _, namespace := range p.namespaces {
		pod, err := p.get(ctx, namespace, host)
		errs = append(errs, err)
		if pod == nil {
			continue
		}
		if e, ok := running(h, pod, pod.containers()); ok {
			return e, nil
		}
	}
	return found(liveness.Unknown, "no pod named %s has been running in %s since the lock was taken", host, strings.Join(p.namespaces, ", ")), errors.Join(errs...)
}

// running looks for a container that is old enough to have h inside it.
func running(h liveness.Holder, pod *pod, containers []container) (liveness.Evidence, bool) {
	if pod.Status.Phase == "Failed" {
		return liveness.Evidence{}, false // the kubelet's last report is out of date
	}
	for _, c := range containers {
		if c.State.Running != nil && !holder.Predates(h, c.State.Running.StartedAt) {
			return found(liveness.Alive, "container %s of pod %s is running", c.Name, pod), true
		}
	}
	return liveness.Evidence{}, false
}

func found(verdict liveness.Verdict, format string, args ...any) liveness.Evidence {
	return liveness.Evidence{Verdict: verdict, Summary: fmt.Sprintf(format, args...)}
}
