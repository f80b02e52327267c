// Custom-probe judges the holder of a lock with a probe of its own, next to the
// built-in process probe.
//
//	aws s3 cp s3://BUCKET/KEY.tflock - | custom-probe https://fleet.example.com
//
// It only reports. To use the probe when waiting and unlocking, put it in the
// Probes of safeapply.Options.
package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"

	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/statelock"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: custom-probe FLEET_URL < LOCK_RECORD")
		os.Exit(64)
	}
	if err := report(context.Background(), os.Args[1], os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "custom-probe:", err)
		os.Exit(1)
	}
}

func report(ctx context.Context, fleetURL string, in io.Reader, out io.Writer) error {
	record, err := io.ReadAll(in)
	if err != nil {
		return err
	}
	lock, err := statelock.ParseLock(record)
	if err != nil {
		return err
	}
	probes := []liveness.Probe{liveness.ProcessProbe(), fleet{http.DefaultClient, fleetURL}}
	result := liveness.Check(ctx, liveness.Holder{Lock: *lock}, probes, nil)

	fmt.Fprintln(out, "verdict:", result.Verdict)
	for _, e := range result.Evidence {
		fmt.Fprintf(out, "  %s (%s): %s\n", e.Probe, e.Verdict, e.Summary)
	}
	return nil
}
