package recovery

import (
	"context"
	"slices"
	"time"

	"github.com/tfsafe/tfsafe/internal/ledger/record"
	"github.com/tfsafe/tfsafe/safeapply"
)

var casebookFormat = record.Format[casebook]{Kind: "recovery-casebook", Version: 1}

// A casebook records what earlier steps decided about objects: which are absent, and which
// were imported. The evidence alone does not show that.
type casebook struct {
	Absences  []ruling `json:"absences,omitempty"`
	Adoptions []ruling `json:"adoptions,omitempty"`
	// Adopting is set from before an import until a plan shows that it did no harm.
	Adopting *adoptProgress `json:"adopting,omitempty"`
}

// A ruling is a decision about one object.
type ruling struct {
	Address string    `json:"address"`
	ID      string    `json:"id"`
	Time    time.Time `json:"time"`
	// Creators are the writers who were known to have tried to make it.
	Creators []string `json:"creators,omitempty"`

	// Grounds is how an absence was confirmed.
	Grounds string `json:"grounds,omitempty"`
	// StateID is the ID that an import gave the object.
	StateID string `json:"state_id,omitempty"`
}

type adoptProgress struct {
	ruling
	// Tolerated are the addresses that the plan destroyed before any import.
	Tolerated []string `json:"tolerated"`
}

func rulingOn(o *Object) ruling {
	return ruling{Address: o.Address, ID: o.key.id, Time: time.Now().UTC(), Creators: o.creators()}
}

func (r ruling) key() objectKey { return objectKey{r.Address, r.ID} }

// covers reports whether the ruling still applies to o. It does not if o may have been made since.
func (r ruling) covers(o *Object) bool {
	return o != nil && !slices.ContainsFunc(o.History, func(work Work) bool {
		isEarlier := work.Result == Completed && !work.Time.IsZero() && work.Time.Before(r.Time)
		return work.Action == safeapply.ActionCreate && !isEarlier && !slices.Contains(r.Creators, work.Writer)
	})
}

// dropBefore forgets earlier incidents.
func (c *casebook) dropBefore(start time.Time) {
	stale := func(r ruling) bool { return r.Time.Before(start) }
	c.Absences, c.Adoptions = slices.DeleteFunc(c.Absences, stale), slices.DeleteFunc(c.Adoptions, stale)
	if c.Adopting != nil && stale(c.Adopting.ruling) {
		c.Adopting = nil
	}
}

func (in *incident) casebookKey() string { return "recovery/" + in.state.Key() + "/casebook" }

func (in *incident) gatherCasebook(ctx context.Context) (err error) {
	in.casebook, _, err = casebookFormat.Get(ctx, in.store, in.casebookKey())
	in.casebook.dropBefore(in.held)
	return err
}

func (in *incident) updateCasebook(ctx context.Context, change func(*casebook)) (err error) {
	in.casebook, err = casebookFormat.Update(ctx, in.store, in.casebookKey(), func(c *casebook) error {
		c.dropBefore(in.held)
		change(c)
		return nil
	})
	return err
}
