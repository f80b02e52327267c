// Deploy-service plans and applies one Terraform stack for each of its tenants. See README.md.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"log"
	"log/slog"
	"net/http"
	"os"
	"time"

	"github.com/tfsafe/tfsafe/auto"
	"github.com/tfsafe/tfsafe/safeapply"
)

func main() {
	auto.Supervise()
	file := flag.String("settings", "settings.json", "the `file` with the users, the backend and the tenants")
	address := flag.String("listen", "127.0.0.1:8080", "the `address` to serve on")
	flag.Parse()
	log.Fatal(serve(*file, *address))
}

func serve(file, address string) error {
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	s := &service{newRunner: safeapply.New}
	if err := json.Unmarshal(data, &s.settings); err != nil {
		return err
	}
	wiring, err := (&auto.Config{Store: "s3://" + s.Backend["bucket"] + "/tfsafe"}).Connect(context.Background())
	if err != nil {
		return err
	}
	s.options = wiring.Options
	s.options.Logger = slog.New(slog.NewJSONHandler(os.Stderr, nil))
	server := &http.Server{Addr: address, Handler: s.routes(), ReadHeaderTimeout: 10 * time.Second}
	return server.ListenAndServe()
}
