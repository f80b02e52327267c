package evidence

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
	logFormat = record.Format[Log]{Kind: "recovery-log", Version: 1}

	errLogTooLarge = errors.New("it is over 256 MiB; cut it down to the apply")
)

// A Log is another writer's log. Only its addresses and IDs are stored.
type Log struct {
	Name   string    `json:"name"`
	Digest string    `json:"sha256"`
	Given  time.Time `json:"given"`
	applylog.Log

	// Data is nil for a log that an earlier step was given.
	Data []byte `json:"-"`
}

// ReadLog reads the saved output of an apply.
func ReadLog(path string) (Log, error) {
	file, err := os.Open(path)
	if err != nil {
		return Log{}, err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Size() > maxLogSize {
		return Log{}, errLogTooLarge
	}
	data, err := io.ReadAll(io.LimitReader(file, maxLogSize+1)) // a pipe has no size
	if err != nil {
		return Log{}, err
	}
	if len(data) > maxLogSize {
		return Log{}, errLogTooLarge
	}
	log, err := applylog.Parse(data)
	return Log{Name: filepath.Base(path), Digest: tfcli.Digest(data), Log: log, Data: data}, err
}

// WriterName is the name of the log as a [Writer].
func (l Log) WriterName() string { return fmt.Sprintf("log %s (%.8s)", l.Name, l.Digest) }

// LastTime is zero for a log without timestamps.
func (l Log) LastTime() (last time.Time) {
	for _, e := range l.Entries {
		if e.Time.After(last) {
			last = e.Time
		}
	}
	return last
}

// gatherLogs adds the logs of earlier steps, so that leaving one out by mistake
// cannot make an orphan vanish.
func (l *loader) gatherLogs(ctx context.Context) error {
	remembered, err := logFormat.All(ctx, l.Store, l.recordKey("logs"))
	if err != nil {
		return err
	}
	remembered = slices.DeleteFunc(remembered, func(log Log) bool { return l.Held.IsZero() || log.Given.Before(l.Held) })
	if err := unmask(ctx, l.Site, &remembered); err != nil {
		return err
	}
	for _, log := range remembered {
		for i, e := range log.Entries {
			log.Entries[i].ID = usableID(e.ID)
		}
	}
	for _, log := range slices.Concat(l.options.Logs, remembered) {
		if slices.ContainsFunc(l.Logs, func(other Log) bool { return other.Digest == log.Digest }) {
			continue
		}
		l.Logs = append(l.Logs, log)
		for _, e := range log.Entries {
			l.Since = Earlier(l.Since, e.Time)
		}
	}
	if len(l.Logs) == 0 {
		l.unread(sourceLogs, "none was given")
	} else {
		l.read(sourceLogs, "%d", len(l.Logs))
	}
	return nil
}

// RememberLogs keeps logs for the steps that follow.
func (s *Site) RememberLogs(ctx context.Context, logs []Log) error {
	for _, log := range logs {
		log.Given = time.Now().UTC()
		log.Data = nil
		if err := update(ctx, s, logFormat, "logs/"+log.Digest, func(stored *Log) { *stored = log }); err != nil {
			return err
		}
	}
	return nil
}

// DropLogs deletes the logs that were remembered.
func (s *Site) DropLogs(ctx context.Context) error {
	keys, err := s.Store.List(ctx, s.recordKey("logs"))
	for _, key := range keys {
		err = errors.Join(err, logFormat.Delete(ctx, s.Store, key))
	}
	return err
}
