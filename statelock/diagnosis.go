package statelock

import (
	"fmt"
	"io"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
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
	// Found is false if the text holds no lock error.
	Found bool `json:"found"`
	// Lock is as much as the error really says about the holder, or nil.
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
	quotedName = regexp.MustCompile(`(^|\s)("[^"]*"|'[^']*')`)
	pgName     = regexp.MustCompile(`(already\s+locked|workspace\s+creation):\s.*`)

	// http and HCP name the holder's ID in the message, whatever the block says.
	holderInMessage = regexp.MustCompile(`locked:\s*ID=(\S+)|\(lock ID: "([^"]+)"\)`)
)

func anyOf(patterns ...string) *regexp.Regexp { return regexp.MustCompile(strings.Join(patterns, "|")) }

func httpStatus(codes string) string {
	return `(code|status|error|response)[:=]?(` + codes + `)([^0-9]|$)`
}

// essence reduces a message to the form that the patterns above are written for.
func essence(message string) string {
	message = pgName.ReplaceAllString(quotedName.ReplaceAllString(message, `""`), "$1")
	return strings.ToLower(strings.ReplaceAll(message, " ", ""))
}

// Diagnose explains the last lock error in text: Terraform's plain or -json
// output, even when wrapped, coloured, boxed, prefixed by a CI system or cut short.
func Diagnose(text string) Diagnosis {
	e, found := findLockError(text)
	if !found {
		return Diagnosis{Kind: Other}
	}
	d := Diagnosis{Kind: Other, Found: true, Lock: e.block, Releasing: e.releasing, Message: e.message}
	words := essence(e.message)
	switch {
	case permissionWords.MatchString(words):
		// First, because a readable lock is shown even when the write was denied.
		d.Kind = Permission
	case e.releasing:
		d.Lost = !e.forced && lostWords.MatchString(words)
	case contentionWords.MatchString(words), words == "" && (e.block != nil || e.labelled):
		d.Kind = Contention // consul gives no message at all
	}

	if e.block != nil && callerWords.MatchString(words) {
		d.Lock, d.DescribesCaller = nil, true
	}
	if m := holderInMessage.FindStringSubmatch(e.message); m != nil {
		id := firstWord(m[1] + m[2] + " " + e.message[strings.Index(e.message, m[0])+len(m[0]):])
		switch {
		case d.Lock != nil && d.Lock.ID == "":
			d.Lock = &Lock{ID: id} // no way to tell whose block it is
		case d.Lock == nil || d.Lock.ID != id:
			d.Lock, d.DescribesCaller = &Lock{ID: id}, e.block != nil
		}
	}
	return d
}

const maxLog = 32 << 20

// Explain is [Diagnose] for a saved log of up to 32 MiB, in UTF-8 or, with a
// byte-order mark, UTF-16.
func Explain(log io.Reader) (Diagnosis, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(log, unicode.BOMOverride(transform.Nop)), maxLog+1))
	if err != nil {
		return Diagnosis{}, fmt.Errorf("reading the log: %w", err)
	}
	if len(text) > maxLog {
		return Diagnosis{}, fmt.Errorf("the log is over %d MiB; pass only its end, as with `tail -n 200`", maxLog>>20)
	}
	return Diagnose(string(text)), nil
}
