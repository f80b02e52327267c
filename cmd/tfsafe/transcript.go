package main

import (
	"errors"
	"strings"
	"sync"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/safeapply"
)

// A transcript remembers what a person has been shown, so that it is not said twice.
type transcript struct {
	// failures holds the summary of each of Terraform's errors, and openings what tfsafe said before any phase.
	failures, openings sync.Map
}

// note records an event that was printed as text.
func (t *transcript) note(e safeapply.Event) {
	switch {
	case e.Diagnostic != nil && e.Diagnostic.IsError:
		t.failures.Store(e.Diagnostic.Summary, true)
	case e.Phase == "" && (e.Type == safeapply.EventNotice || e.Type == safeapply.EventWarning):
		t.openings.Store(e.Message, true)
	}
}

// repeats reports whether e opens a supervised run with what its starter has said already.
func (t *transcript) repeats(e safeapply.Event) bool {
	_, shown := t.openings.Load(e.Message)
	return shown && e.Phase == ""
}

// shorten leaves the diagnostics out of err's message, if they were shown in full.
func (t *transcript) shorten(message string, err error) string {
	failure, ok := errors.AsType[*safeapply.TerraformError](err)
	if !ok || len(failure.Diagnostics) == 0 {
		return message
	}
	if _, shown := t.failures.Load(failure.Diagnostics[0].Summary); !shown {
		return message
	}
	brief := *failure
	brief.Diagnostics = nil
	return strings.Replace(message, plain.Line(failure.Error()), plain.Line(brief.Error())+" (see the error in its output)", 1)
}
