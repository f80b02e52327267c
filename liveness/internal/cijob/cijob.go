// Package cijob holds the rule by which every CI probe reaches its verdict.
package cijob

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/liveness/internal/holder"
)

// grace is how long a job's processes may outlast its end: GitHub's limit on a
// cancellation, which also gives a hosted machine time to be destroyed.
const grace = 5 * time.Minute

// A Job is what a CI service says of one job.
type Job struct {
	Name, URL string
	// Status is the service's own word, for people.
	Status         string
	Running        bool
	Started, Ended time.Time
	// Age is how long ago it ended, on the service's clock.
	Age time.Duration
	// Recorded means that the holder's own run record leads to this job.
	// A host name or an operator's URL could lead to the wrong one.
	Recorded bool
	// Disposable means that its runner is destroyed afterwards.
	Disposable bool
	// SignedOff means that the runner itself reported the end. Otherwise the
	// service may merely have given up on it.
	SignedOff bool
}

// Judge weighs the jobs that might be h's. h is Alive if a job whose times fit the lock is
// running. A wrong clock could make the true job seem not to fit, so h is Dead only if all
// the jobs are proven over.
func Judge(h liveness.Holder, jobs []Job) liveness.Evidence {
	if len(jobs) == 1 && jobs[0].Recorded && jobs[0].Running {
		return jobs[0].evidence(liveness.Alive, "is running") // whatever the holder's clock says
	}
	fitting := slices.DeleteFunc(slices.Clone(jobs), func(j Job) bool { return !j.fits(h) })
	if len(fitting) == 0 {
		return Unknown("no such job was running when the lock was taken")
	}
	if i := slices.IndexFunc(fitting, func(j Job) bool { return j.Running }); i >= 0 {
		return fitting[i].evidence(liveness.Alive, "is running")
	}
	for _, j := range slices.Concat(fitting, jobs) {
		if doubt := j.doubt(); doubt != "" {
			return j.evidence(liveness.Unknown, j.describeStatus()+", but "+doubt)
		}
	}
	last := slices.MaxFunc(fitting, func(a, b Job) int { return a.Ended.Compare(b.Ended) })
	// No allowance for skew here: it could only turn Unknown into Dead.
	if !last.Ended.After(holder.LastSeen(h)) {
		return last.evidence(liveness.Unknown, last.describeStatus()+", but the lock was taken after that, so its holder may have outlived the job")
	}
	e := last.evidence(liveness.Dead, last.describeStatus()+", on a hosted runner that is destroyed afterwards")
	e.At = last.Ended
	return e
}

// Unknown returns evidence that decides nothing.
func Unknown(format string, args ...any) liveness.Evidence {
	return liveness.Evidence{Verdict: liveness.Unknown, Summary: fmt.Sprintf(format, args...)}
}

func (j Job) fits(h liveness.Holder) bool {
	endedBefore := !j.Ended.IsZero() && j.Ended.Add(holder.Skew).Before(holder.Seen(h))
	return !j.Started.IsZero() && !holder.Predates(h, j.Started) && !endedBefore
}

// doubt returns why j is no proof of death, or "" if it is.
func (j Job) doubt() string {
	switch {
	case j.Running, j.Ended.IsZero():
		return "it does not fit the time of the lock, and cannot be ruled out"
	case !j.Recorded:
		return "no run record ties that job to this lock"
	case !j.Disposable:
		return "its runner is not a hosted one, so Terraform may have outlived it"
	case !j.SignedOff:
		return "its runner never reported the end, and may only have lost contact"
	case j.Age < grace:
		return fmt.Sprintf("its processes may linger; ask again in %s", plain.Duration(grace-j.Age))
	}
	return ""
}

func (j Job) describeStatus() string {
	if j.Ended.IsZero() {
		return "is " + j.Status
	}
	return fmt.Sprintf("ended (%s) at %s", j.Status, j.Ended.UTC().Format(time.RFC3339))
}

func (j Job) evidence(verdict liveness.Verdict, what string) liveness.Evidence {
	return liveness.Evidence{Verdict: verdict, Summary: fmt.Sprintf("job %q %s", j.Name, what), URL: j.URL}
}

// Age returns how long before a reply t was, on the server's clock if it says.
func Age(t time.Time, reply http.Header) time.Duration {
	if now, err := http.ParseTime(reply.Get("Date")); err == nil {
		return now.Sub(t)
	}
	return time.Since(t)
}

// SameServer reports whether two web addresses have one host. Two servers can
// each have a job of the same number.
func SameServer(a, b string) bool {
	first, errA := url.Parse(a)
	second, errB := url.Parse(b)
	return errA == nil && errB == nil && first.Host != "" && strings.EqualFold(first.Host, second.Host)
}
