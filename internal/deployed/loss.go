package deployed

import (
	"crypto/sha256"
	"fmt"

	"github.com/tfsafe/tfsafe/internal/plain"
)

// A LossKind is the way in which a state was lost.
type LossKind string

// The ways in which a state is lost.
const (
	Absent       LossKind = "absent"
	OtherLineage LossKind = "other_lineage"
	LowerSerial  LossKind = "lower_serial"
)

// A Loss is a state that no longer tracks what was deployed. It calls for a hold.
type Loss struct {
	Kind           LossKind
	Recorded, Live State
	// ID depends on the record alone, so every machine names one loss alike, whatever happens to the state next.
	ID string
}

// Lost returns nil unless the state had resources, and live is not that state or a later version.
// A lost state is back once this returns nil again.
//
// Read the record before the state. In the other order, a write in between looks like a loss.
func (r Record) Lost(live State) *Loss {
	was := r.State
	loss := &Loss{Recorded: was, Live: live}
	switch {
	case was.Resources == 0:
		return nil
	// Some backends write a new, empty state as soon as they are asked for a missing one.
	case live.Resources == 0 && (live.Lineage == "" || live.Lineage != was.Lineage && live.Serial <= 1):
		loss.Kind = Absent
	case was.Lineage == "":
		return nil
	case live.Lineage != was.Lineage:
		loss.Kind = OtherLineage
	case live.Serial < was.Serial:
		loss.Kind = LowerSerial
	default:
		return nil
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %d %q", was.Lineage, was.Serial, r.Last.Run))
	loss.ID = fmt.Sprintf("state-lost-%x", sum[:6])
	return loss
}

// Reason says what happened, for the hold.
func (l *Loss) Reason() string {
	had := "the state had " + count(l.Recorded.Resources)
	if l.Recorded.Lineage != "" {
		had += fmt.Sprintf(" at serial %d of lineage %s", l.Recorded.Serial, plain.Line(l.Recorded.Lineage))
	}
	now := "is gone"
	switch l.Kind {
	case OtherLineage:
		now = fmt.Sprintf("was replaced by one of lineage %s with %s", plain.Line(l.Live.Lineage), count(l.Live.Resources))
	case LowerSerial:
		now = fmt.Sprintf("went back to serial %d with %s", l.Live.Serial, count(l.Live.Resources))
	}
	return fmt.Sprintf("%s, and %s, so an apply could build them twice", had, now)
}

func count(resources int) string {
	if resources == 1 {
		return "1 resource"
	}
	return fmt.Sprintf("%d resources", resources)
}
