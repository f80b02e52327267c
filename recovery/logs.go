package recovery

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/recovery/internal/applylog"
)

const maxLogSize = 256 << 20

var (
	logFormat = record.Format[givenLog]{Kind: "recovery-log", Version: 1}

	errLogTooLarge = errors.New("it is over 256 MiB; cut it down to the apply")
)

// A givenLog is another writer's log. Only its addresses and IDs are stored.
type givenLog struct {
	Name   string    `json:"name"`
	Digest string    `json:"sha256"`
	Given  time.Time `json:"given"`
	applylog.Log

	// data is nil for a log that an earlier step was given.
	data []byte
}

func readLog(path string) (givenLog, error) {
	file, err := os.Open(path)
	if err != nil {
		return givenLog{}, err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Size() > maxLogSize {
		return givenLog{}, errLogTooLarge
	}
	data, err := io.ReadAll(io.LimitReader(file, maxLogSize+1)) // a pipe has no size
	if err != nil {
		return givenLog{}, err
	}
	if len(data) > maxLogSize {
		return givenLog{}, errLogTooLarge
	}
	log, err := applylog.Parse(data)
	return givenLog{Name: filepath.Base(path), Digest: tfcli.Digest(data), Log: log, data: data}, err
}

func (l givenLog) writerName() string { return fmt.Sprintf("log %s (%.8s)", l.Name, l.Digest) }

// lastTime is zero for a log without timestamps.
func (l givenLog) lastTime() (last time.Time) {
	for _, e := range l.Entries {
		if e.Time.After(last) {
			last = e.Time
		}
	}
	return last
}

func (in *incident) logsKey() string { return "recovery/" + in.state.Key() + "/logs" }

// gatherLogs adds the logs of earlier steps, so that leaving one out by mistake
// cannot make an orphan vanish.
func (in *incident) gatherLogs(ctx context.Context) error {
	remembered, err := logFormat.All(ctx, in.store, in.logsKey())
	if err != nil {
		return err
	}
	remembered = slices.DeleteFunc(remembered, func(l givenLog) bool { return in.held.IsZero() || l.Given.Before(in.held) })
	for _, log := range slices.Concat(in.Reconciler.logs, remembered) {
		if slices.ContainsFunc(in.logs, func(l givenLog) bool { return l.Digest == log.Digest }) {
			continue
		}
		in.logs = append(in.logs, log)
		for _, e := range log.Entries {
			in.since = earlier(in.since, e.Time)
		}
	}
	if len(in.logs) == 0 {
		in.unread(sourceLogs, "none was given")
	} else {
		in.read(sourceLogs, "%d", len(in.logs))
	}
	return nil
}

func (in *incident) rememberLogs(ctx context.Context) error {
	if in.held.IsZero() {
		return nil
	}
	for _, log := range in.Reconciler.logs {
		log.Given = time.Now().UTC()
		_, err := logFormat.Update(ctx, in.store, in.logsKey()+"/"+log.Digest, func(stored *givenLog) error {
			*stored = log
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (in *incident) dropLogs(ctx context.Context) error {
	keys, err := in.store.List(ctx, in.logsKey())
	for _, key := range keys {
		err = errors.Join(err, logFormat.Delete(ctx, in.store, key))
	}
	return err
}
