package render

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tfsafe/tfsafe/internal/plain"
)

type address struct{ Addr string }

type hook struct {
	Resource    address
	Action      action
	IDKey       string  `json:"id_key"`
	IDValue     string  `json:"id_value"`
	Elapsed     float64 `json:"elapsed_seconds"`
	Provisioner string
	Output      string
	Msg         string // of OpenTofu's ephemeral resources
	// These are of action blocks.
	Message, Error string
	Lifecycle      struct{ Resource address }
}

// An action is a verb, or in the hooks of an action block, its address.
type action string

func (a *action) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, (*string)(a)) == nil {
		return nil
	}
	var block address
	err := json.Unmarshal(data, &block)
	*a = action(block.Addr)
	return err
}

var verbs = map[action]struct{ doing, done string }{
	"create": {"Creating", "Creation"},
	"update": {"Modifying", "Modifications"},
	"delete": {"Destroying", "Destruction"},
	"read":   {"Reading", "Read"},
	"open":   {"Opening", "Opening"},
	"renew":  {"Renewing", "Renewal"},
	"close":  {"Closing", "Closing"},
}

// A resource is what later hooks leave out.
type resource struct {
	idKey, idValue string
	created        bool
	started        time.Time
}

func (p *Printer) progress(from Command, m *message) {
	if p.options.Concise {
		return
	}
	h := &m.Hook
	addr := h.Resource.Addr
	if from != Plan {
		p.finishImports(func(i pendingImport) bool { return i.addr == addr })
	}
	switch m.Type {
	case "refresh_start":
		p.printf(reset+bold+"%s: Refreshing state...%s"+reset+"\n", addr, h.id())
	case "apply_start", "apply_progress", "apply_complete", "ephemeral_op_start", "ephemeral_op_progress", "ephemeral_op_complete":
		p.operation(m)
	case "ephemeral_action_started":
		p.resources[addr] = resource{started: m.Time}
		p.printf(reset+bold+"%s: %s"+reset+reset+"\n", addr, h.Msg)
	case "ephemeral_action_complete":
		p.printf(reset+bold+"%s: %s after %s"+reset+"\n", addr, h.Msg, m.Time.Sub(p.resources[addr].started).Round(time.Second))
	case "provision_start":
		p.printf(reset+bold+"%s: Provisioning with '%s'..."+reset+reset+"\n", addr, h.Provisioner)
	case "provision_progress":
		p.printf(reset+bold+"%s (%s):"+reset+" "+reset+"%s\n", addr, h.Provisioner, h.Output)
	case "action_start":
		p.printf(reset+bold+"Action started: %s"+reset+reset+"\n", h.invocation())
	case "action_progress":
		p.printf(reset+bold+"Action %s:"+reset+" %s"+reset+reset+"\n", h.invocation(), h.Message)
	case "action_complete":
		p.printf(reset+bold+green+"Action complete: %s"+reset+reset+"\n", h.invocation())
	case "action_errored":
		p.printf(reset+bold+red+"Action failed: %s - %s"+reset+reset+"\n", h.invocation(), h.Error)
	case "refresh_complete", "apply_errored", "ephemeral_op_errored", "provision_complete", "provision_errored":
	default:
		p.text(plain.Text(m.Text) + "\n") // from a newer release
	}
}

func (p *Printer) operation(m *message) {
	h := &m.Hook
	addr := h.Resource.Addr
	verb, known := verbs[h.Action]
	if !known {
		return
	}
	r := p.resources[addr]
	name := addr
	if r.created && h.Action == "delete" {
		name += " (deposed object)"
	}
	elapsed := time.Duration(h.Elapsed) * time.Second
	switch m.Type {
	case "apply_start":
		r.idKey = h.IDKey
		r.idValue = h.IDValue
		p.printf(reset+bold+"%s: %s...%s"+reset+reset+"\n", name, verb.doing, h.id())
	case "ephemeral_op_start":
		p.printf(reset+bold+"%s: %s..."+reset+"\n", name, verb.doing)
	case "apply_progress", "ephemeral_op_progress":
		p.printf(reset+bold+"%s: Still %s... [%s%s elapsed]"+reset+reset+"\n", name, strings.ToLower(verb.doing), r.shortID(), p.clock(elapsed))
	default:
		r.created = r.created || h.Action == "create"
		p.printf(reset+bold+"%s: %s complete after %s%s"+reset+"\n", addr, verb.done, elapsed, h.id())
	}
	p.resources[addr] = r
}

func (p *Printer) clock(elapsed time.Duration) string {
	if p.engine.terraformSince("1.12") {
		return fmt.Sprintf("%02dm%02ds", int(elapsed.Minutes()), int(elapsed.Seconds())%60)
	}
	return elapsed.String()
}

func (h *hook) id() string {
	if h.IDKey == "" || h.IDValue == "" {
		return ""
	}
	return " [" + h.IDKey + "=" + h.IDValue + "]"
}

func (r resource) shortID() string {
	id := []rune(r.idValue)
	if len(id) == 0 {
		return ""
	}
	if len(id) > 80 {
		id = slices.Concat(id[:39], []rune("..."), id[len(id)-38:])
	}
	return r.idKey + "=" + string(id) + ", "
}

func (h *hook) invocation() string {
	return fmt.Sprintf("%s (triggered by %s)", h.Action, cmp.Or(h.Lifecycle.Resource.Addr, "CLI"))
}

type pendingImport struct{ addr, id string }

// An import has no hooks in JSON. Only the plan's list of changes tells of it.
func (p *Printer) noteImport(from Command, m *message) {
	if m.Change.Importing == nil || p.options.Concise {
		return
	}
	i := pendingImport{m.Change.Resource.Addr, m.Change.Importing.ID}
	if slices.Contains(p.imports, i) {
		return
	}
	p.imports = append(p.imports, i)
	if from == Plan {
		p.printf(reset+bold+"%s: Preparing import... [id=%s]"+reset+"\n", i.addr, i.id)
	}
}

// finishImports reports the imports that are known to be done.
func (p *Printer) finishImports(done func(pendingImport) bool) {
	for _, i := range p.imports {
		if done(i) {
			p.printf(reset+bold+"%s: Importing... [id=%s]"+reset+"\n", i.addr, i.id)
			p.printf(reset+bold+"%s: Import complete [id=%s]"+reset+"\n", i.addr, i.id)
		}
	}
	p.imports = slices.DeleteFunc(p.imports, done)
}
