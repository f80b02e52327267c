package doctor

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tfsafe/tfsafe/doctor/internal/shell"
	"github.com/tfsafe/tfsafe/internal/lazy"
	"github.com/tfsafe/tfsafe/internal/tfconfig"
)

// A job is one of a GitHub Actions workflow or a GitLab pipeline.
type job struct {
	name, body *yaml.Node
	// serialized is true if its runs take turns, or if another file or job may see to that.
	serialized   bool
	serializeFix string
	// cancelledAt is the line that lets a newer run cancel it, or zero.
	cancelledAt int
	// hosted is true if its runner is destroyed afterwards.
	hosted bool
}

var hostedRunner = lazy.MustCompile(`^(ubuntu|macos|windows)-`)

func (f yamlFile) jobs(top *yaml.Node) (jobs []job) {
	switch file := filepath.ToSlash(f.path); {
	case strings.HasSuffix(path.Dir(file), "/.github/workflows"):
		for pair := range pairs(lookup(top, "jobs")) {
			jobs = append(jobs, gitHubJob(top, pair[0], pair[1]))
		}
	case strings.HasPrefix(path.Base(file), ".gitlab-ci."):
		for pair := range pairs(top) {
			jobs = append(jobs, gitLabJob(pair[0], pair[1]))
		}
	}
	return jobs
}

func gitHubJob(workflow, name, body *yaml.Node) job {
	on := lookup(workflow, "on")
	j := job{
		name: name, body: body,
		// The caller of a reusable workflow may hold the group.
		serialized:   on.Value == "workflow_call" || len(on.Content) == 2 && on.Content[0].Value == "workflow_call",
		serializeFix: "add concurrency with one group for each state, and cancel-in-progress: false",
		hosted:       hostedRunner().MatchString(lookup(body, "runs-on").Value),
	}
	for _, scope := range []*yaml.Node{workflow, body} {
		concurrency := lookup(scope, "concurrency")
		j.serialized = j.serialized || !concurrency.IsZero()
		if cancel := lookup(concurrency, "cancel-in-progress"); strings.EqualFold(cancel.Value, "true") {
			j.cancelledAt = cancel.Line
		}
	}
	return j
}

func gitLabJob(name, body *yaml.Node) job {
	j := job{
		name: name, body: body,
		// A template and the job that extends it may each have half of the answer.
		serialized:   !lookup(body, "resource_group").IsZero() || !lookup(body, "extends").IsZero() || strings.HasPrefix(name.Value, "."),
		serializeFix: "add a resource_group, one for each state",
	}
	if interruptible := lookup(body, "interruptible"); strings.EqualFold(interruptible.Value, "true") {
		j.cancelledAt = interruptible.Line
	}
	return j
}

var (
	applyAction  = lazy.MustCompile(`/(terraform|tofu)-(apply|destroy)@`)
	storeSetting = lazy.MustCompile(`^[^#]*(TFSAFE_STORE|--store)`)
)

func (e *exam) checkJob(f yamlFile, j job, applyingScripts map[string]bool) {
	// GitLab's script may come from an anchor.
	commands := slices.Concat(f.commands("", j.body), f.commands("script", lookup(j.body, "script")))
	commands = slices.DeleteFunc(commands, shell.Command.Quotes)
	throughTfsafe := slices.ContainsFunc(commands, appliesWithTfsafe)
	bare := slices.ContainsFunc(commands, func(c shell.Command) bool {
		return parseCall(c).applies() || runsApplyingScript(c, applyingScripts)
	}) || slices.ContainsFunc(lookup(j.body, "steps").Content, func(step *yaml.Node) bool {
		return applyAction().MatchString(lookup(step, "uses").Value)
	})

	e.sawApply = e.sawApply || bare

	at := place{f.path, j.name.Line}
	if why := e.whyStoreIsNeeded(); why != "" && throughTfsafe && j.hosted {
		if !slices.ContainsFunc(f.lines, storeSetting().MatchString) && !slices.ContainsFunc(e.files, namesStore) {
			e.add(Warning, DefaultStore, at, why, storeFix)
		}
	}
	if bare && !throughTfsafe && e.jobIsOnHCP(strings.Join(f.lines, "\n")) {
		e.unseen("Jobs that apply in HCP Terraform were taken to use remote execution, where runs queue and outlive a cancelled job.")
		return
	}
	if bare && !j.serialized { // tfsafe's own runs queue
		e.add(Warning, Concurrency, at, "this job applies with no concurrency group, so its runs race for the state lock", j.serializeFix)
	}
	if (bare || throughTfsafe) && j.cancelledAt > 0 {
		e.add(Warning, Concurrency, place{f.path, j.cancelledAt},
			"a newer run cancels a job here while it applies, which can strand the lock and leave work out of the state", "set this to false")
	}
}

func namesStore(file string) bool {
	if filepath.Base(file) != tfconfig.SettingsFile {
		return false
	}
	settings, _ := tfconfig.ReadSettings(file) // the commands that use it report its faults
	_, named := settings["store"]
	return named
}

func appliesWithTfsafe(c shell.Command) bool {
	i := slices.IndexFunc(c.Words, func(w shell.Word) bool { return tfsafeName().MatchString(w.Text) })
	return i >= 0 && slices.ContainsFunc(c.Words[i:], func(w shell.Word) bool { return w.Text == "run" || w.Text == "apply" })
}
