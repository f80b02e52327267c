package kubepod_test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/tfsafe/tfsafe/internal/testlab"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/liveness/kubepod"
	"github.com/tfsafe/tfsafe/statelock"
)

func TestMain(m *testing.M) {
	testlab.Isolate()
	m.Run()
}

// at returns a time, in minutes from the start of the holder's run.
func at(minutes int) time.Time { return time.Date(2030, 1, 1, 12, minutes, 0, 0, time.UTC) }

func running(since int) string {
	return fmt.Sprintf(`{"running": {"startedAt": %q}}`, at(since).Format(time.RFC3339))
}

func terminated(reason string, when int) string {
	return fmt.Sprintf(`{"terminated": {"reason": %q, "exitCode": 137, "finishedAt": %q}}`, reason, at(when).Format(time.RFC3339))
}

const (
	waiting = `{"waiting": {"reason": "CrashLoopBackOff"}}`
	none    = `{}`
)

// The API server is real. There is no kubelet, so the tests write its reports.
func TestOnKubernetes(t *testing.T) {
	c := cluster{testlab.Kubernetes(t)}
	t.Run("recorded pod", c.testRecorded)
	t.Run("vague record", c.testVagueRecord)
	t.Run("deleted and replaced", c.testDeletedAndReplaced)
	t.Run("bare holder", c.testBareHolder)
}

func (c cluster) testRecorded(t *testing.T) {
	for _, test := range []struct {
		name, phase, state, lastState string
		verdict                       liveness.Verdict
		summary                       string
	}{
		{"running", "Running", running(-1), none, liveness.Alive, "container main of pod default/"},
		{"running on a lost node", "Unknown", running(-1), none, liveness.Alive, "is running"},
		{"running since an earlier crash", "Running", running(-1), terminated("Error", -2), liveness.Alive, "is running"},
		{"killed, while its sidecar runs", "Running", terminated("OOMKilled", 5), none, liveness.Dead, "(OOMKilled, exit code 137)"},
		{"killed, and the pod failed", "Failed", terminated("Error", 5), none, liveness.Dead, "terminated at"},
		{"killed and restarted", "Running", running(6), terminated("Error", 5), liveness.Dead, "terminated at"},
		{"killed and waiting", "Running", waiting, terminated("Error", 5), liveness.Dead, "terminated at"},
		{"failed by the control plane", "Failed", running(-1), none, liveness.Unknown, "phase Failed"},
		{"lost by the kubelet", "Failed", terminated("ContainerStatusUnknown", 5), none, liveness.Unknown, "has not reported"},
		{"lost and restarted", "Running", running(6), terminated("ContainerStatusUnknown", 5), liveness.Unknown, "has not reported"},
		{"a report from before the run", "Running", waiting, terminated("Error", -2), liveness.Unknown, "has not reported"},
	} {
		t.Run(test.name, func(t *testing.T) {
			pod := c.create(t, newName())
			c.report(t, pod, test.phase, test.state, test.lastState)
			e := c.expect(t, nil, recorded(pod), test.verdict, test.summary)
			if e.Subject != liveness.Container || e.Verdict == liveness.Dead && !e.At.Equal(at(5)) {
				t.Errorf("got %+v", e)
			}
		})
	}
}

func (c cluster) testVagueRecord(t *testing.T) {
	pod := c.create(t, newName())
	c.report(t, pod, "Running", terminated("Error", 5), none)
	noUID, noContainer, path := pod, pod, pod
	noUID.UID, noContainer.Container, path.Name = "", "", "other/../"+pod.Name
	c.expect(t, nil, recorded(noUID), liveness.Unknown, "does not identify")
	c.expect(t, nil, recorded(noContainer), liveness.Alive, "container sidecar")
	c.expect(t, nil, recorded(path), liveness.Unknown, "is not the name of a pod")
}

func (c cluster) testDeletedAndReplaced(t *testing.T) {
	pod := c.create(t, newName())
	c.call(t, http.MethodDelete, "/"+pod.Name+"?gracePeriodSeconds=0", "")
	c.expect(t, nil, recorded(pod), liveness.Unknown, "a deleted pod's processes can live on")

	c.report(t, c.create(t, pod.Name), "Running", terminated("Error", 5), none)
	c.expect(t, nil, recorded(pod), liveness.Unknown, "was replaced")
}

func (c cluster) testBareHolder(t *testing.T) {
	pod := c.create(t, newName())
	opts := &kubepod.Options{Namespaces: []string{"kube-system", "default"}}
	h := liveness.Holder{Lock: statelock.Lock{Who: "root@" + pod.Name, Created: at(0)}}
	c.report(t, pod, "Running", running(-1), none)
	c.expect(t, nil, h, liveness.Unknown, "needs a namespace to search")
	c.expect(t, opts, h, liveness.Alive, "is running")

	older := h
	older.Lock.Created = at(-10)
	c.expect(t, opts, older, liveness.Unknown, "since the lock was taken")

	c.report(t, pod, "Failed", terminated("Error", 5), none)
	c.expect(t, opts, h, liveness.Unknown, "no pod named")
}

// The lab's only user is an administrator, so a stand-in does the refusing.
func TestRefusalIsNotAMissingPod(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	defer server.Close()
	c := cluster{&testlab.Cluster{Server: server.URL, Client: server.Client()}}
	c.expect(t, nil, recorded(liveness.Pod{Namespace: "ci", Name: "apply-1"}), liveness.Unknown, "check that the credentials may get pods")
}

func TestNewRefusesBadOptions(t *testing.T) {
	for server, namespace := range map[string]string{"": "default", "127.0.0.1:1": "default", "https://127.0.0.1:1": "../secrets"} {
		if _, err := kubepod.New(&http.Client{}, server, &kubepod.Options{Namespaces: []string{namespace}}); err == nil {
			t.Errorf("New accepted the server %q and the namespace %q", server, namespace)
		}
	}
}

func recorded(pod liveness.Pod) liveness.Holder {
	return liveness.Holder{Run: &liveness.Run{ID: "run-1", Started: at(0), Origin: liveness.Origin{Pod: &pod}}}
}

func newName() string { return strings.ToLower(rand.Text()) }

type cluster struct{ *testlab.Cluster }

func (c cluster) expect(t *testing.T, opts *kubepod.Options, h liveness.Holder, verdict liveness.Verdict, summary string) liveness.Evidence {
	t.Helper()
	p, err := kubepod.New(c.Client, c.Server, opts)
	if err != nil {
		t.Fatal(err)
	}
	e := liveness.Check(t.Context(), h, []liveness.Probe{p}, nil).Evidence[0]
	if e.Probe != "kubernetes" || e.Verdict != verdict || !strings.Contains(e.Summary, summary) {
		t.Errorf("got %s, %s: %s\nwant %s: ...%s...", e.Probe, e.Verdict, e.Summary, verdict, summary)
	}
	return e
}

// create makes a pod with the containers main and sidecar, and returns main.
func (c cluster) create(t *testing.T, name string) liveness.Pod {
	t.Helper()
	var created struct{ Metadata liveness.Pod }
	reply := c.call(t, http.MethodPost, "", fmt.Sprintf(`{"metadata": {"name": %q}, "spec": {"containers": [
		{"name": "main", "image": "none"}, {"name": "sidecar", "image": "none"}]}}`, name))
	if err := json.Unmarshal(reply, &created); err != nil {
		t.Fatal(err)
	}
	created.Metadata.Container = "main"
	return created.Metadata
}

// report sets a pod's phase and the states of main. Its sidecar always runs.
func (c cluster) report(t *testing.T, pod liveness.Pod, phase, state, lastState string) {
	t.Helper()
	c.call(t, http.MethodPatch, "/"+pod.Name+"/status?fieldValidation=Strict", fmt.Sprintf(`{"status": {"phase": %q, "containerStatuses": [
		{"name": "main", "state": %s, "lastState": %s}, {"name": "sidecar", "state": %s}]}}`, phase, state, lastState, running(-1)))
}

func (c cluster) call(t *testing.T, method, path, body string) []byte {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, c.Server+"/api/v1/namespaces/default/pods"+path, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	if method == http.MethodPatch {
		req.Header.Set("Content-Type", "application/merge-patch+json")
	}
	resp, err := c.Client.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode >= http.StatusMultipleChoices {
		t.Fatalf("%s %s: %s (error %v)", method, path, reply, err)
	}
	return reply
}
