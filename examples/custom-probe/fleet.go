package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/liveness"
)

// fleet asks an in-house service that makes one machine for each CI job, and
// never uses a name twice. Without that rule, a host name could prove nothing.
type fleet struct {
	client *http.Client
	url    string
}

type machine struct {
	State string    `json:"state"`
	Since time.Time `json:"since"`
}

func (f fleet) Probe(ctx context.Context, h liveness.Holder) (liveness.Evidence, error) {
	// The evidence is about the machine, so that proof about the process outranks it.
	e := liveness.Evidence{Probe: "fleet", Subject: liveness.Container, Verdict: liveness.Unknown}
	host := h.Lock.Who[strings.LastIndex(h.Lock.Who, "@")+1:]
	m, err := f.machine(ctx, host)
	if err != nil {
		return e, err // counts as Unknown
	}
	e.Summary = fmt.Sprintf("machine %s is %s", host, m.State)
	// Any other state stays Unknown: a suspended or unreachable machine can come back.
	switch m.State {
	case "running":
		e.Verdict = liveness.Alive
	case "destroyed":
		e.Verdict = liveness.Dead
		e.At = m.Since
	}
	return e, nil
}

func (f fleet) machine(ctx context.Context, name string) (machine, error) {
	// Whoever took the lock wrote the name, so it is escaped.
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, f.url+"/machine?name="+url.QueryEscape(name), nil)
	if err != nil {
		return machine{}, err
	}
	resp, err := f.client.Do(req)
	if err != nil {
		return machine{}, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return machine{}, fmt.Errorf("the fleet service answered %s", resp.Status)
	}
	var m machine
	err = json.NewDecoder(resp.Body).Decode(&m)
	return m, err
}
