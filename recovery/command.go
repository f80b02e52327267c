package recovery

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/tfsafe/tfsafe/internal/script"
)

// CommandVerifier returns a verifier that runs a program for each object,
// without a shell. The program reads a [Query] as JSON on stdin, prints a
// [Finding] as JSON, such as
//
//	{"exists": "absent", "detail": "GetRole says NoSuchEntity"}
//
// and exits 0. Any other exit, or other output, or more than 64 KiB of it,
// counts as Unknown, so a broken program never makes an object absent. Its
// stderr is discarded, since it may hold secrets.
func CommandVerifier(program string, args ...string) Verifier {
	return VerifierFunc(func(ctx context.Context, q Query) (Finding, error) {
		input, err := json.Marshal(q)
		if err != nil {
			return Finding{}, err
		}
		output, err := script.Run(ctx, input, program, args...)
		if err != nil {
			return Finding{}, err
		}
		var f Finding
		if json.Unmarshal(output, &f) != nil || f.Exists != Present && f.Exists != Absent && f.Exists != Unknown {
			return Finding{}, errors.New(`it must print one JSON object whose "exists" is "present", "absent" or "unknown"`)
		}
		return f, nil
	})
}
