package changelock

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
)

// A Status is where a change stands in its repository.
type Status string

// The statuses. A closed change opens again with its next plan.
const (
	StatusOpen   Status = "open"
	StatusMerged Status = "merged"
	StatusClosed Status = "closed"
)

var changeFormat = record.Format[change]{Kind: "change", Version: 1}

// A change is what is known of one change. The record outlives the merge, or a
// late apply under its ID would take locks that no event could release.
type change struct {
	ID     string `json:"id"`
	Merged bool   `json:"merged,omitempty"`
	// MergeDone says that the merge has reached the table too.
	MergeDone bool   `json:"merge_done,omitempty"`
	Closed    bool   `json:"closed,omitempty"`
	Parts     []part `json:"targets"`
}

// A part is a change's work on one target.
type part struct {
	Target Target `json:"target"`
	// Policy is kept so that whoever reports the merge needs no configuration.
	Policy Policy `json:"policy"`
	// Applied says that an apply has succeeded since the last plan.
	Applied bool `json:"applied,omitempty"`
}

func (p part) sameTarget(other part) bool { return p.Target.same(other.Target) }

func changeKey(id string) string {
	return fmt.Sprintf("changes/by-id/%x", sha256.Sum256([]byte(id)))
}

const maxIDLength = 256

// checkID refuses what would make two IDs look alike.
func checkID(id string) error {
	var want string
	switch {
	case id == "":
		want = "give one, such as the pull request's number"
	case len(id) > maxIDLength:
		want = fmt.Sprintf("use at most %d bytes", maxIDLength)
	case !utf8.ValidString(id) || strings.ContainsFunc(id, func(r rune) bool { return !unicode.IsPrint(r) }):
		want = "remove line endings and other unprintable characters"
	case id != strings.TrimSpace(id):
		want = "remove the spaces around it"
	default:
		return nil
	}
	return fmt.Errorf("%w %.80q: %s", ErrInvalidID, id, want)
}

func (c *change) status() Status {
	switch {
	case c.Merged:
		return StatusMerged
	case c.Closed:
		return StatusClosed
	}
	return StatusOpen
}

func (c *change) set(p part) {
	if i := slices.IndexFunc(c.Parts, p.sameTarget); i >= 0 {
		c.Parts[i] = p
	} else {
		c.Parts = append(c.Parts, p)
	}
}

// due returns the parts that c must own, once it has been applied or merged.
// This is the table of policies.
func (c *change) due() []part {
	outstanding := slices.ContainsFunc(c.Parts, func(p part) bool {
		return !p.Applied && (p.Policy == Strict || p.Policy == Merge)
	})
	var due []part
	for _, p := range c.Parts {
		switch {
		case p.Policy == Strict && (!c.Merged || outstanding),
			p.Policy == Apply && !c.Merged,
			p.Policy == Merge && c.Merged && !p.Applied:
			due = append(due, p)
		}
	}
	return due
}
