package kubepod_test

import (
	"context"
	"fmt"
	"log"
	"net/http"

	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/liveness/kubepod"
)

// This asks through `kubectl proxy`. With client-go, pass rest.HTTPClientFor(config) and config.Host.
func ExampleNew() {
	probe, err := kubepod.New(http.DefaultClient, "http://127.0.0.1:8001", nil)
	if err != nil {
		log.Fatal(err)
	}

	var bare liveness.Holder // no run record, so there is no pod to ask about
	e := liveness.Check(context.Background(), bare, []liveness.Probe{probe}, nil).Evidence[0]
	fmt.Printf("%s: %s\n", e.Verdict, e.Summary)
	// Output: unknown: no run record names a pod; a lock whose host is a pod's name needs a namespace to search
}
