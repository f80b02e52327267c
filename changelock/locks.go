package changelock

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/tfsafe/tfsafe/store"
)

// Options adjust [New].
type Options struct {
	// Default is the policy where no rule matches. It defaults to [Strict].
	Default Policy
	// Rules override the default. The last one that matches wins.
	Rules []Rule
	// Scope is how much of a target [Locks.Acquire] locks. It defaults to [ScopeState].
	Scope Scope
	// Authorize sees each unlock and the locks that it would remove, and refuses
	// it by returning an error. Nil allows anyone who gives a name.
	Authorize func(context.Context, UnlockRequest, []Lock) error
}

// Locks are the change locks in one store. They are safe for concurrent use.
//
// Change IDs are any printable text of up to 256 bytes, compared exactly.
// Repositories that share a store need distinct ones, such as "org/repo#12".
type Locks struct {
	store     store.Store
	fallback  Policy
	rules     []Rule
	scope     Scope
	authorize func(context.Context, UnlockRequest, []Lock) error
}

// New returns the change locks in s. opts may be nil.
func New(s store.Store, opts *Options) (*Locks, error) {
	if s == nil {
		return nil, errors.New("change locks need a store")
	}
	opts = cmp.Or(opts, &Options{})
	scope, err := ParseScope(string(cmp.Or(opts.Scope, ScopeState)))
	if err != nil {
		return nil, err
	}
	l := &Locks{store: s, scope: scope, authorize: opts.Authorize}
	for _, rule := range slices.Concat([]Rule{{Policy: cmp.Or(opts.Default, Strict)}}, opts.Rules) {
		if err := rule.check(); err != nil {
			return nil, err
		}
		if rule.Dir == "" && rule.Workspace == "" {
			l.fallback = rule.Policy
		} else {
			l.rules = append(l.rules, rule)
		}
	}
	return l, nil
}

// pending returns the part for a target that is still to be applied.
func (l *Locks) pending(t Target) part {
	p := part{Target: t, Policy: l.fallback}
	for _, rule := range l.rules {
		if rule.matches(t) {
			p.Policy = rule.Policy
		}
	}
	return p
}

func (l *Locks) readTable(ctx context.Context) (table, error) {
	tb, _, err := tableFormat.Get(ctx, l.store, tableKey)
	return tb, err
}

func (l *Locks) readChange(ctx context.Context, id string) (change, error) {
	c, _, err := changeFormat.Get(ctx, l.store, changeKey(id))
	c.ID = id
	return c, err
}

func (l *Locks) updateChange(ctx context.Context, id string, edit func(*change)) (change, error) {
	if err := checkID(id); err != nil {
		return change{}, err
	}
	return changeFormat.Update(ctx, l.store, changeKey(id), func(c *change) error {
		c.ID = id
		edit(c)
		return nil
	})
}

// updateTable edits the table in the light of a change's record. An event writes
// the record first, and the record is read here after the table. So of two events
// that race, the one whose write to the table lands last has seen both.
func (l *Locks) updateTable(ctx context.Context, id string, edit func(*table, change) error) error {
	_, err := tableFormat.Update(ctx, l.store, tableKey, func(tb *table) error {
		c, err := l.readChange(ctx, id)
		if err != nil {
			return err
		}
		tb.Clock++
		return edit(tb, c)
	})
	return err
}
