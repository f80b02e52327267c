package liveness

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/inspection"
	"github.com/tfsafe/tfsafe/internal/lockers"
	"github.com/tfsafe/tfsafe/internal/proc"
)

// ProcessProbe returns a probe that looks for the holder among this machine's
// processes.
//
// The holder is Alive if its Terraform exists, even if it is stopped. It is Dead only if a
// run record ties the lock to that very process, and the process is gone with all its
// children but provider plugins. This probe must see that within its own boot and PID
// namespace, or the run's supervisor must have seen it. Both need Linux. A matching host
// name proves nothing, nor does the end of a wrapper.
func ProcessProbe() Probe {
	return ProbeFunc(func(ctx context.Context, h Holder) (Evidence, error) {
		var e Evidence
		var err error
		if inspector, ok := inspection.Owner(h.Lock.ID, h.Lock.Info); ok {
			e = judgeInspection(inspector)
		} else if h.Run != nil {
			e, err = judgeRun(h.Run)
		} else {
			e, err = searchByWho(ctx, h)
		}
		e.Probe, e.Subject = "process", Process
		return e, err
	})
}

// searchByWho looks for a holder that has no run record. Containers and cloned machines
// share host names, so finding none proves nothing.
func searchByWho(ctx context.Context, h Holder) (Evidence, error) {
	_, host := lockers.Who(&h.Lock)
	p, err := lockers.Find(ctx, h.State, &h.Lock, 0)
	switch {
	case err != nil:
		return Evidence{}, err
	case p != nil:
		return found(Alive, "%s (PID %d) is running here, is older than the lock and may be its holder", p.Name, p.PID), nil
	case host == "":
		return found(Unknown, "the lock names no host, and no run record names the lock"), nil
	case host != proc.Self().Host:
		return found(Unknown, "the lock was taken on %s, and no run record names it; ask again from that host", host), nil
	}
	return found(Unknown, "no Terraform here fits the lock, but another machine or container may have the name %s too", host), nil
}

func judgeRun(run *Run) (Evidence, error) {
	id := proc.ID(run.Terraform)
	name := fmt.Sprintf("Terraform (PID %d on %s)", id.PID, id.Host)
	switch fate := id.Fate(); {
	case fate == proc.Running:
		return found(Alive, "%s is running", name), nil
	case fate == proc.Stopped:
		return found(Alive, "%s is paused, and can resume at any moment", name), nil
	case !run.Ended.IsZero():
		e := found(Dead, "its supervisor saw %s and all its children end at %s", name, run.Ended.Format(time.RFC3339))
		e.At = run.Ended
		return e, nil
	case id.PID == 0:
		return found(Unknown, "the run on %s did not record its Terraform process", run.Supervisor.Host), nil
	case fate == proc.OutOfSight:
		return found(Unknown, "%s is on another machine, boot or PID namespace; ask again from there", name), nil
	case fate == proc.Reused:
		return found(Unknown, "PID %d now belongs to another process, which proves nothing", id.PID), nil
	}
	plugins, others, err := id.Survivors(run.ProcessGroup)
	switch {
	case err != nil:
		return Evidence{}, err
	case len(others) > 0:
		return found(Unknown, "%s is gone, but its process group may still be at work: %s", name, listProcesses(others)), nil
	case len(plugins) > 0:
		return found(Dead, "%s is gone, and left only provider plugins, which cannot write state: %s", name, listProcesses(plugins)), nil
	}
	return found(Dead, "%s is gone and its process group is empty", name), nil
}

func listProcesses(members []proc.Member) string {
	var names []string
	for _, m := range members {
		names = append(names, fmt.Sprintf("%s (PID %d)", m.Name, m.PID))
	}
	return strings.Join(names, ", ")
}

func judgeInspection(id proc.ID) Evidence {
	name := fmt.Sprintf("the tfsafe process that took this lock to inspect it (PID %d on %s)", id.PID, id.Host)
	if id.Fate() == proc.Exited {
		return found(Dead, "%s is gone", name)
	}
	// Not Alive: a process that failed to release this lock may live on for months.
	return found(Unknown, "%s may still exist, but an inspection never changes anything", name)
}

func found(verdict Verdict, format string, args ...any) Evidence {
	return Evidence{Verdict: verdict, Summary: fmt.Sprintf(format, args...)}
}
