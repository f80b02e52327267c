package statelock

import (
	"cmp"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tfsafe/tfsafe/internal/lazy"
)

const maxLog = 32 << 20

// Explain is [Diagnose] for a saved log of up to 32 MiB, in UTF-8 or, with a
// byte-order mark, UTF-16. It also recognises tfsafe's own errors, by their [Diagnosis.Tag],
// and a state that could not be written, and notes where the state is.
func Explain(log io.Reader) (Diagnosis, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(log, unicode.BOMOverride(transform.Nop)), maxLog+1))
	if err != nil {
		return Diagnosis{}, fmt.Errorf("reading the log: %w", err)
	}
	if len(text) > maxLog {
		return Diagnosis{}, fmt.Errorf("the log is over %d MiB; pass only its end, as with `tail -n 200`", maxLog>>20)
	}
	lines := logLines(string(text))
	d, at := diagnoseLines(lines)
	where := whereInError(d)
	// Up to its last words, Terraform's error quotes the lock's record, which could pose as a tag.
	if own, end := diagnoseTagged(lines); end >= max(at, lastLine(lines, closingWords()), 0) {
		d = own
		at = end
	}
	// Whatever happened afterwards, an incident still has to be dealt with.
	if release := lastLine(lines[:max(at, 0)], releaseHeading()); release >= 0 && !d.Lost {
		if earlier := splitError(isolate(lines[release:], heading())).diagnosis(); earlier.Lost {
			earlier.StateNotSaved = d.StateNotSaved
			d = earlier
		}
	}
	if save := lastLine(lines, failedSave()); save >= 0 {
		d.Found = true
		d.StateNotSaved = true
		d.Message = cmp.Or(whyNotSaved(lines), d.Message)
		at = max(at, save)
	}
	d.TornDigest = lastLine(lines, tornDigest()) > at
	if d.Found {
		d.Where = cmp.Or(whereInBanner(lines[:at]), where)
	}
	return d, nil
}

var (
	releaseHeading = lazy.MustCompile(`Error\s+releasing\s+the\s+state\s+lock`)
	closingWords   = lazy.MustCompile(`(Terraform|OpenTofu)\s+acquires\s`)
	tornDigest     = lazy.MustCompile(`(?i)state\s+data\s+in\s+S3\s+does\s+not\s+have`)
	failedSave     = lazy.MustCompile(`Failed\s+to\s+(save\s+state|persist\s+state(\s+to\s+backend)?)\b`)
	saveError      = lazy.MustCompile(`Error\s+saving\s+state:`)
)

func whyNotSaved(lines []string) string {
	i := lastLine(lines, saveError())
	if i < 0 {
		return ""
	}
	parts := saveError().Split(isolate(lines[i:], saveError()), 2)
	return splitError(parts[len(parts)-1]).message
}
