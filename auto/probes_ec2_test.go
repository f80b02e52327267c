package auto_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/tfsafe/tfsafe/auto"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/safeapply"
)

func TestTheMetadataServiceIsOptional(t *testing.T) {
	for name, c := range map[string]struct {
		disabled string
		origin   *liveness.Origin
		asked    bool
	}{
		"it never answers":    {"false", nil, true},
		"it is turned off":    {"TRUE", nil, false},
		"the origin is given": {"false", &liveness.Origin{}, false},
	} {
		requests := make(chan struct{}, 10)
		silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			requests <- struct{}{}
			<-r.Context().Done()
		}))
		env := map[string]string{"AWS_EC2_METADATA_DISABLED": c.disabled, "AWS_EC2_METADATA_SERVICE_ENDPOINT": silent.URL}
		w := connect(t, &auto.Config{Options: safeapply.Options{Env: env, Origin: c.origin}})
		silent.Close()
		if w.Options.Origin != c.origin || (len(requests) > 0) != c.asked {
			t.Errorf("%s: %d requests gave %+v", name, len(requests), w.Options.Origin)
		}
	}
}
