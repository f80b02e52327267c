package safeapply

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// SignalContext returns a context that ends at the first SIGINT, SIGTERM or
// SIGHUP. Until stop is called, further signals do nothing, and a closed stdout
// fails writes instead of ending the process. Any of those would otherwise kill
// Terraform mid-apply.
//
// Under systemd, set KillMode=mixed. Otherwise Terraform gets the signal as well.
func SignalContext(parent context.Context) (ctx context.Context, stop context.CancelFunc) {
	ctx, stopSignals := signal.NotifyContext(parent, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// Not signal.Ignore, which Terraform's provisioners would inherit.
	brokenPipes := make(chan os.Signal, 1)
	signal.Notify(brokenPipes, syscall.SIGPIPE)
	return ctx, func() {
		stopSignals()
		signal.Stop(brokenPipes)
	}
}
