package tfcli

import "testing"

func TestACleanEnvironmentKeepsTheTrace(t *testing.T) {
	t.Setenv("TRACEPARENT", "parent")
	t.Setenv("TRACESTATE", "state")
	t.Setenv("BAGGAGE", "user=dana")
	if env := environment(Config{CleanEnv: true}); env["TRACEPARENT"] != "parent" || env["TRACESTATE"] != "state" || env["BAGGAGE"] != "" {
		t.Errorf("env = %v", env)
	}
}
