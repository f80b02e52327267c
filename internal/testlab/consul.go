package testlab

import (
	"io"
	"net/http"
	"os/exec"
	"strings"
	"testing"
)

// Consul starts a development agent and returns its host and port.
func Consul(t testing.TB) string {
	t.Helper()
	consul := Tool(t, "consul")
	return "127.0.0.1:" + Serve(t,
		func(port string) *exec.Cmd {
			return exec.Command(consul, "agent", "-dev", "-node", "lab", "-bind", "127.0.0.1", "-client", "127.0.0.1",
				"-http-port", port, "-server-port", FreePort(t), "-serf-lan-port", FreePort(t), "-serf-wan-port", FreePort(t),
				"-dns-port", "-1", "-grpc-port", "-1", "-hcl", "disable_update_check = true")
		},
		func(port string) bool {
			// Sessions, and so locks, need a healthy node.
			resp, err := http.Get("http://127.0.0.1:" + port + "/v1/health/node/lab")
			if err != nil {
				return false
			}
			defer resp.Body.Close()
			health, _ := io.ReadAll(resp.Body)
			return strings.Contains(string(health), "passing")
		})
}
