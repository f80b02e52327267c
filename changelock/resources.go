package changelock

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A Scope is how much of a target an apply locks.
type Scope string

// The scopes.
const (
	// ScopeState locks the whole state, and is refused by any lock on it.
	ScopeState Scope = "state"
	// ScopeResource locks only the addresses that an apply touches, and may share
	// the state with other changes that did the same.
	ScopeResource Scope = "resource"
)

// ParseScope parses "state" or "resource".
func ParseScope(text string) (Scope, error) {
	if scope := Scope(text); scope == ScopeState || scope == ScopeResource {
		return scope, nil
	}
	return "", fmt.Errorf("%.40q is not a change scope: use state or resource", text)
}

// A lock by resource is stored in its claims: each has the prefix, the claim's ID,
// and then one address a line. Any other claim, or none, stands for the whole state.
const (
	resourceClaimPrefix = "resources:"
	// settledClaim is the ID of a claim that no apply can give back.
	settledClaim = "settled"
	// addressBudget bounds the bytes of all claims, since every run reads the table.
	addressBudget = 128 << 10
)

func resourceClaim(id string, addresses []string) string {
	return strings.Join(append([]string{resourceClaimPrefix + id}, sortedSet(addresses)...), "\n")
}

func claimID(claim string) string {
	id, _, _ := strings.Cut(strings.TrimPrefix(claim, resourceClaimPrefix), "\n")
	return id
}

// addresses returns what e covers, or false if that is the whole state.
func (e *entry) addresses() (addresses []string, byResource bool) {
	for _, claim := range e.Claims {
		if !strings.HasPrefix(claim, resourceClaimPrefix) {
			return nil, false
		}
		addresses = append(addresses, strings.Split(claim, "\n")[1:]...)
	}
	return sortedSet(addresses), len(e.Claims) > 0
}

func (tb *table) hasRoomFor(claim string) bool {
	size := len(claim)
	for _, e := range tb.Entries {
		for _, other := range e.Claims {
			size += len(other)
		}
	}
	return size <= addressBudget
}

func sortedSet(texts []string) []string {
	return append([]string{}, slices.Compact(slices.Sorted(slices.Values(texts)))...)
}

// A reach is what an apply may touch on its target: the whole state, or some addresses.
type reach struct {
	// byResource is false if that is the whole state.
	byResource bool
	addresses  []string
}

// reachOf takes the whole state if any address is one that a claim cannot hold.
func (l *Locks) reachOf(addresses []string) reach {
	unfit := func(address string) bool { return address == "" || strings.Contains(address, "\n") }
	if l.scope != ScopeResource || slices.ContainsFunc(addresses, unfit) {
		return reach{}
	}
	return reach{byResource: true, addresses: addresses}
}

// elsewhere is the same apply's reach on the other targets of its change.
func (r reach) elsewhere() reach { return reach{byResource: r.byResource} }

// meets reports whether e is in r's way, and which of its addresses are, if it is only some.
func (r reach) meets(e *entry) (conflicts []string, met bool) {
	owned, byResource := e.addresses()
	if !byResource || !r.byResource {
		return nil, true
	}
	touched := make([][]string, len(r.addresses))
	for i, address := range r.addresses {
		touched[i] = addressStep.FindAllString(address, -1)
	}
	for _, address := range owned {
		steps := addressStep.FindAllString(address, -1)
		if slices.ContainsFunc(touched, func(other []string) bool { return overlap(steps, other) }) {
			conflicts = append(conflicts, address)
		}
	}
	return conflicts, len(conflicts) > 0
}

// addressStep matches a name, or an instance key with its brackets.
var addressStep = regexp.MustCompile(`\["(?:[^"\\]|\\.)*"\]|\[\d+\]|[^.\[]+`)

// overlap reports whether one address is, or is inside, the other.
func overlap(a, b []string) bool {
	n := min(len(a), len(b))
	return slices.EqualFunc(a[:n], b[:n], func(x, y string) bool {
		// A key with a secret masked in it could be any.
		return x == y || x[0] == '[' && y[0] == '[' && (isMasked(x) || isMasked(y))
	})
}

func isMasked(key string) bool { return strings.Contains(key, "(redacted)") }
