// Deploy-service applies Terraform stacks on request, several at once, and
// streams their logs. See README.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/tfsafe/tfsafe/safeapply"
)

type config struct {
	stacks, data, binary, token string
	port                        int
	grace                       time.Duration
}

func main() {
	var c config
	flag.StringVar(&c.stacks, "stacks", "stacks", "`directory` with a subdirectory for each stack")
	flag.StringVar(&c.data, "data", "data", "`directory` for logs and tfsafe's records")
	flag.StringVar(&c.binary, "binary", "", "`program` to run (default terraform, or else tofu)")
	flag.IntVar(&c.port, "port", 8080, "port on 127.0.0.1, or 0 for any")
	flag.DurationVar(&c.grace, "grace", time.Hour, "how long applies may go on after SIGTERM, before they are interrupted")
	flag.Parse()
	c.token = os.Getenv("DEPLOY_TOKEN")
	_ = os.Unsetenv("DEPLOY_TOKEN") // providers and provisioners inherit the rest

	// In force until the exit: a second signal must not kill Terraform mid-apply.
	signalled, _ := safeapply.SignalContext(context.Background())
	if err := serve(signalled, c); err != nil {
		log.Fatal(err)
	}
}

// serve returns once ctx has ended and every Terraform has exited.
func serve(ctx context.Context, c config) error {
	if c.token == "" {
		return errors.New("set DEPLOY_TOKEN to the token that clients must send")
	}
	d, err := newDeployer(c)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(c.port))
	if err != nil {
		return fmt.Errorf("choose another -port: %w", err)
	}
	server := &http.Server{Handler: requireToken(c.token, routes(d)), ReadHeaderTimeout: 10 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	log.Printf("listening on http://%s", listener.Addr())

	select {
	case <-ctx.Done():
	case err = <-failed:
	}
	// The server stays up meanwhile, so that clients see their deployments end.
	d.drain(c.grace)
	lastLines, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	_ = server.Shutdown(lastLines) // a client that has stopped reading loses the rest
	return err
}
