package statelock

import (
	"cmp"
	"strings"

	"github.com/tfsafe/tfsafe/internal/lazy"
)

// A Failure is the reason that a lock could not be taken.
type Failure string

// The kinds of failure.
const (
	// Contention means that someone else holds the lock. Waiting can help.
	Contention Failure = "contention"
	// Permission means that the credentials were refused. Neither waiting nor unlocking helps.
	Permission Failure = "permission"
	// Other is anything else, including text with no lock error in it.
	Other Failure = "other"
)

// A Diagnosis is what one of Terraform's lock errors means.
type Diagnosis struct {
	Kind Failure `json:"kind"`
	// Found is false if the text holds no lock error and, for [Explain], no failed write of the state.
	Found bool `json:"found"`
	// Lock is what the error says about the holder, or nil if it says nothing.
	Lock *Lock `json:"lock"`
	// DescribesCaller is true if the error's "Lock Info" block is about the
	// command that failed, not the holder. Lock then leaves that block out.
	DescribesCaller bool `json:"describes_caller"`
	// Releasing is true if the error came from releasing the lock, not taking it.
	Releasing bool `json:"releasing"`
	// Lost is true if a command found, on release, that its own lock was gone or replaced.
	Lost bool `json:"lost"`
	// Message is the backend's own error, on one line.
	Message string `json:"message"`

	// TornDigest is true if Terraform refused to read a state that does not fit its digest. See [Digester].
	TornDigest bool `json:"torn_digest,omitempty"`
	// StateNotSaved is true if an apply's work did not reach the state. Only [Explain] sets it.
	StateNotSaved bool `json:"state_not_saved,omitempty"`
	// Where is what the log says about where the state is, or nil. Only [Explain] sets it.
	Where *Whereabouts `json:"where,omitempty"`
}

// The wording of every backend in Terraform 1.5 to 1.15 and OpenTofu 1.6 to
// 1.11. Spaces are left out, and ignored, because logs wrap anywhere.
var (
	permissionWords = anyOf(`accessdenied`, `accessisdenied`, `notauthorized`, `unauthorized`, `forbidden`,
		`permissiondenied`, `invalidauth`, `requiresauth`, `authorization(permissionmismatch|failure|failed)`,
		`authenticationfailed`, `expiredtoken`, `invalidaccesskeyid`, `unrecognizedclient`, `invalidclienttokenid`,
		`signaturedoesnotmatch`, `read-onlyfilesystem`, `aclnotfound`, httpStatus(`401|403`))
	contentionWords = anyOf(`conditionalcheckfailed`, `preconditionfailed`, `conditionnotmet`, `conditionalrequestconflict`,
		`operationaborted`, `alreadylocked`, `lockedforworkspacecreation`, `resourcetemporarilyunavailable`,
		`anotherprocess`, `leasealreadypresent`, `alreadyaleasepresent`, `lockfile.*exists`, `\(lockid:`,
		`theobjecthasbeenmodified`, `leases.*alreadyexists`, httpStatus(`412`))
	callerWords = anyOf(`workspaceisalreadylocked`, `lockedforworkspacecreation`, `\(lockid:`, `failedto(unmarshal|read)body`,
		`^(pq:|sql:|driver:|(dial|read|write)tcp|(unexpected)?eof)`) // pg shows the caller even when the database fails
	lostWords = anyOf(`doesnotmatch`, `didnotmatch`, `nosuchkey`, `unexpectedendofjsoninput`, `nolockinfofound`,
		`alreadyunlocked`, `lockwaslost`, `objectdoesn'texist`, `conditionalcheckfailed`, `"wasempty`,
		`leasenotpresent`, `leaseidmismatch`, httpStatus(`404|409|412|423`))

	// Buckets, keys and workspaces can be called anything, "forbidden" included.
	quotedName = lazy.MustCompile(`(^|\s)("[^"]*"|'[^']*')`)
	pgName     = lazy.MustCompile(`(already\s+locked|workspace\s+creation):\s.*`)

	// http and HCP name the holder's ID in the message, whatever the block says.
	holderInMessage = lazy.MustCompile(`locked:\s*ID=\s*(\S.*)|\(lock ID: "([^"]+)"\)`)
)

func anyOf(patterns ...string) lazy.Regexp { return lazy.MustCompile(strings.Join(patterns, "|")) }

func httpStatus(codes string) string {
	return `(code|status|error|response)[:=]?(` + codes + `)([^0-9]|$)`
}

// essence reduces a message to the form that the patterns above are written for.
func essence(message string) string {
	message = pgName().ReplaceAllString(quotedName().ReplaceAllString(message, `""`), "$1")
	return strings.ToLower(unspaced(message))
}

// Diagnose explains the last lock error in text: Terraform's plain or -json
// output, even when wrapped, coloured, boxed, prefixed by a CI system or cut short.
// A force-unlock that failed has changed nothing, so the error before it stands.
//
// It knows only lock errors. For all that a job printed, use [Explain].
func Diagnose(text string) Diagnosis {
	lines := logLines(text)
	if len(lines) > 0 && failedSave().FindString(lines[0]) == lines[0] {
		return Diagnosis{Kind: Other} // one diagnostic, which is about a write whatever its detail quotes
	}
	d, _ := diagnoseLines(lines)
	d.TornDigest = lastLine(lines, tornDigest()) >= 0
	return d
}

// maxFailedUnlocks bounds the search behind a script that tries again and again.
const maxFailedUnlocks = 20

// diagnoseLines also returns the line of the last lock error, or -1.
func diagnoseLines(lines []string) (Diagnosis, int) {
	last, found := findLockError(lines)
	if !found {
		return Diagnosis{Kind: Other}, -1
	}
	d := last.diagnosis()
	for e, n := last, 0; e.forced && n < maxFailedUnlocks; n++ {
		e, found = findLockError(lines[:e.line])
		if found && !e.forced {
			earlier := e.diagnosis()
			holder := cmp.Or(d.Lock, earlier.Lock)
			if d.Kind != Permission {
				d = earlier
			}
			d.Lock = holder
			d.DescribesCaller = d.DescribesCaller && holder == earlier.Lock
		}
	}
	return d, last.line
}

func (e lockError) diagnosis() Diagnosis {
	d := Diagnosis{Kind: Other, Found: true, Lock: e.block, Releasing: e.releasing, Message: e.message}
	words := essence(e.message)
	switch {
	case permissionWords().MatchString(words):
		// First, because a readable lock is shown even when the write was denied.
		d.Kind = Permission
	case e.releasing:
		d.Lost = !e.forced && lostWords().MatchString(words)
	case contentionWords().MatchString(words), words == "" && (e.block != nil || e.labelled):
		d.Kind = Contention // consul gives no message at all
	}

	if e.block != nil && callerWords().MatchString(words) {
		d.Lock = nil
		d.DescribesCaller = true
	}
	switch id := e.holderID(); {
	case id == "":
	case d.Lock != nil && d.Lock.ID == "":
		d.Lock = &Lock{ID: id} // no way to tell whose block it is
	case d.Lock == nil || unspaced(d.Lock.ID) != unspaced(id):
		d.Lock = &Lock{ID: id}
		d.DescribesCaller = e.block != nil
	}
	return d
}

// holderID returns the ID that the message gives, if any. A server's or a person's may have spaces.
func (e lockError) holderID() string {
	switch m := holderInMessage().FindStringSubmatch(e.message); {
	case m == nil:
		return ""
	case m[2] != "":
		return m[2]
	case e.complete && !uuid().MatchString(unspaced(m[1])):
		return m[1]
	default:
		return firstWord(m[1])
	}
}

func unspaced(text string) string { return strings.ReplaceAll(text, " ", "") }
