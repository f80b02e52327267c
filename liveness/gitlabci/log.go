package gitlabci

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"github.com/tfsafe/tfsafe/internal/lazy"
)

const (
	logHead = 32 << 10
	logTail = 512
)

// A runner prints "Running on HOST..." or "Running on HOST via MANAGER..."
// before a job's script. The API names the host nowhere else.
var runningOn = lazy.MustCompile(`Running on (\S+?)(?: via |\.\.\.)`)

// hostInLog returns the host that a job runs on, or "" if its log does not say.
func (a *api) hostInLog(ctx context.Context, project string, id int64) (string, error) {
	resp, err := a.get(ctx, project, fmt.Sprintf("jobs/%d/trace", id))
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	head, err := io.ReadAll(io.LimitReader(resp.Body, logHead))
	if m := runningOn().FindSubmatch(head); m != nil {
		return string(m[1]), nil
	}
	return "", err
}

// logEndsInFailure reports whether a job's log ends with the line that a runner
// prints once it has stopped the script.
func (a *api) logEndsInFailure(ctx context.Context, project string, id int64) (bool, error) {
	resp, err := a.get(ctx, project, fmt.Sprintf("jobs/%d/trace", id))
	if err != nil {
		return false, err
	}
	defer resp.Body.Close()
	var end tail
	if _, err := io.Copy(&end, resp.Body); err != nil {
		return false, fmt.Errorf("reading the log of GitLab job %d: %w", id, err)
	}
	return bytes.Contains(end, []byte("ERROR: Job failed: ")), nil
}

// A tail keeps the last bytes written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-logTail):]
	return len(p), nil
}
