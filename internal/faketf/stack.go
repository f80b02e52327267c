package faketf

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
	"github.com/tfsafe/tfsafe/statelock"
)

// A Stack is a [Backend] whose state has contents, with the configuration that is applied to it.
// As a [tfcli.Double] it saves, shows and applies plans. It is safe for concurrent use.
type Stack struct {
	Backend

	mu         sync.Mutex
	configured []string
	applied    Contents
	faults     []Fault
}

// A Fault spoils one apply that has changes.
type Fault struct {
	// Error is Terraform's, for the first resource. Without one, the apply is killed as it changes that resource.
	Error string
}

// Configure says which resources the configuration has.
func (s *Stack) Configure(addresses []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.configured = addresses
}

// Spoil gives a fault to the next apply that has none yet.
func (s *Stack) Spoil(fault Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = append(s.faults, fault)
}

// Applied returns what the state holds.
func (s *Stack) Applied() Contents {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.applied
}

// Run implements [tfcli.Double].
func (s *Stack) Run(request tfcli.Request, stdout func(line []byte)) (code int, err error) {
	switch {
	case request.Command == "init":
	case request.Command == "plan":
		return s.plan(request, stdout)
	case request.Command == "state pull":
		state, _ := s.ReadState(context.Background()) // it cannot fail
		stdout(state)
	case request.Command == "show" && request.Plan == "":
		stdout([]byte(s.Applied().shown()))
	case request.Command == "show", request.Command == "apply":
		p, err := loadPlan(request.Plan)
		if err != nil {
			return 1, err
		}
		if request.Command == "apply" {
			return s.apply(p, stdout), nil
		}
		stdout([]byte(p.shown(request.JSON)))
	default:
		return 1, fmt.Errorf("a scripted Terraform has no %q command: %w", request.Command, errors.ErrUnsupported)
	}
	return 0, nil
}

func (s *Stack) plan(request tfcli.Request, out printer) (code int, err error) {
	out.say("Terraform "+tfcli.DoubleVersion, versionFields)
	var p plan
	var failure string
	save := func() { p, err = s.savePlan(request) }
	if request.NoLock {
		save()
	} else {
		_, failure = s.locked(statelock.OperationPlan, func() End { return Finish }, save)
	}
	if err != nil || failure != "" {
		return out.fail(failure, ""), err
	}
	out.list(p)
	out.summarize(p, "plan", "Plan: %d to add, %d to change, %d to destroy.")
	if len(p.Changes) > 0 {
		return 2, nil
	}
	return 0, nil
}

func (s *Stack) savePlan(request tfcli.Request) (plan, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := plan{Serial: s.Serial(), After: Contents{Resources: s.configured, Variables: request.Variables}}
	if request.Destroy {
		p.After.Resources = nil
	}
	if request.RefreshOnly {
		p.After.Resources = s.applied.Resources
	} else {
		p.Changes = s.applied.changesTo(p.After)
	}
	return p, p.save(request.Plan, s.document())
}

func (s *Stack) apply(p plan, out printer) (code int) {
	out.say("Terraform "+tfcli.DoubleVersion, versionFields)
	end, failure := s.locked(statelock.OperationApply, func() End {
		if p.Serial != s.Serial() {
			code = out.fail("Saved plan is stale", "")
			return Finish
		}
		out.list(p)
		switch fault := s.commit(p); {
		case fault == nil:
			for _, c := range p.Changes {
				out.hook("apply_start", "Starting", c)
				out.hook("apply_complete", "Completed", c)
			}
		case fault.Error == "":
			out.hook("apply_start", "Starting", p.Changes[0])
			return Die
		default:
			code = out.fail(fault.Error, p.Changes[0].Address)
		}
		return Finish
	}, func() {})
	switch {
	case end == Die:
		return -1
	case failure != "":
		return out.fail(failure, "")
	case code == 0:
		out.summarize(p, "apply", "Apply complete! Resources: %d added, %d changed, %d destroyed.")
	}
	return code
}

// commit saves the plan's result, unless a fault is due.
func (s *Stack) commit(p plan) *Fault {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(p.Changes) == 0 {
		return nil
	}
	if len(s.faults) > 0 {
		fault := s.faults[0]
		s.faults = s.faults[1:]
		return &fault
	}
	s.applied = p.After
	s.Write()
	return nil
}

// A printer prints Terraform's JSON lines.
type printer func(line []byte)

func (out printer) say(text, fields string) {
	out([]byte(`{"@message":` + encode(text) + `,` + fields + "}\n"))
}

func (out printer) fail(text, address string) (code int) {
	out.say("Error: "+text, errorFields(text, address))
	return 1
}

func (c change) subject() string {
	return encode(object{"resource": object{"addr": c.Address}, "action": c.Action})
}

func (out printer) list(p plan) {
	for _, c := range p.Changes {
		out.say(fmt.Sprintf("%s: Plan to %s", c.Address, c.Action), `"type":"planned_change","change":`+c.subject())
	}
}

func (out printer) hook(kind, word string, c change) {
	out.say(fmt.Sprintf("%s: %s %s", c.Address, word, c.Action), `"type":"`+kind+`","hook":`+c.subject())
}

func (out printer) summarize(p plan, operation, format string) {
	n := map[tfmsg.Action]int{}
	for _, c := range p.Changes {
		n[c.Action]++
	}
	counts := object{"operation": operation, "add": n[tfmsg.Create], "change": n[tfmsg.Update], "remove": n[tfmsg.Delete]}
	out.say(fmt.Sprintf(format, n[tfmsg.Create], n[tfmsg.Update], n[tfmsg.Delete]), `"type":"change_summary","changes":`+encode(counts))
}
