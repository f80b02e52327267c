package chaos

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
)

// startEC2 returns the address of a stand-in that answers a [testlab.Instance] and the EC2 probe.
func startEC2(t *testing.T) string {
	const instance = `<ownerId>123456789012</ownerId><instancesSet><item><instanceId>%s</instanceId>` +
		`<instanceState><name>%s</name></instanceState></item></instancesSet>`
	var states sync.Map
	var launched atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id := r.FormValue("InstanceId.1")
		switch state, known := states.Load(id); {
		case r.FormValue("Action") == "RunInstances":
			id = fmt.Sprintf("i-%017x", launched.Add(1))
			states.Store(id, "running")
			fmt.Fprintf(w, "<Response>"+instance+"</Response>", id, "running")
		case !known:
			http.Error(w, "<Response><Errors><Error><Code>InvalidInstanceID.NotFound</Code></Error></Errors></Response>", http.StatusBadRequest)
		case r.FormValue("Action") == "TerminateInstances":
			states.Store(id, "terminated")
			fmt.Fprint(w, "<Response/>")
		default:
			fmt.Fprintf(w, "<Response><reservationSet><item>"+instance+"</item></reservationSet></Response>", id, state)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}
