package liveness

import (
	"context"
	"encoding/json"
	"errors"
	"path/filepath"

	"github.com/tfsafe/tfsafe/internal/script"
)

// CommandProbe returns a probe that runs a program, without a shell. The
// program reads the [Holder] as JSON on stdin, prints an [Evidence] as JSON,
// such as
//
//	{"verdict": "alive", "summary": "the deploy agent reports job 81 running"}
//
// and exits 0. Any other exit, or other output, or more than 64 KiB of it,
// counts as Unknown. Its stderr is discarded, since it may hold secrets.
func CommandProbe(program string, args ...string) Probe {
	return ProbeFunc(func(ctx context.Context, h Holder) (Evidence, error) {
		unknown := Evidence{Probe: filepath.Base(program)}
		input, err := json.Marshal(h)
		if err != nil {
			return unknown, err
		}
		output, err := script.Run(ctx, input, program, args...)
		if err != nil {
			return unknown, err
		}
		e := unknown
		if json.Unmarshal(output, &e) != nil || e.Verdict != Alive && e.Verdict != Dead && e.Verdict != Unknown {
			return unknown, errors.New(`it must print one JSON object whose "verdict" is "alive", "dead" or "unknown"`)
		}
		return e, nil
	})
}
