package dropin

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/tfsafe/tfsafe/internal/plain"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfconfig"
	"github.com/tfsafe/tfsafe/safeapply"
)

var (
	// Terraform gets these as they are, since the library has no option for them.
	forwardedToPlan  = strings.Fields("refresh exclude exclude-file target-file invoke generate-config-out deprecation allow-deferral")
	forwardedToApply = strings.Fields("backup allow-deferral suppress-forget-errors")

	commonSwitches = strings.Fields(`refresh refresh-only lock input json no-color compact-warnings allow-deferral
		concise show-sensitive consolidate-warnings consolidate-errors`)
	switches    = slices.Concat(commonSwitches, strings.Fields("destroy detailed-exitcode auto-approve suppress-forget-errors"))
	commonFlags = slices.Concat(commonSwitches, strings.Fields(`var var-file parallelism lock-timeout deprecation json-into
		target target-file exclude exclude-file replace invoke`))
	flagsByCommand = map[string][]string{
		"plan":    slices.Concat(commonFlags, strings.Fields("destroy out detailed-exitcode generate-config-out")),
		"apply":   slices.Concat(commonFlags, strings.Fields("destroy auto-approve backup suppress-forget-errors")),
		"destroy": slices.Concat(commonFlags, strings.Fields("auto-approve backup suppress-forget-errors")),
	}
)

// readRequest turns the flags of a plan or an apply into options. Each is honoured, or refused by name.
func (s *command) readRequest() (*safeapply.PlanOptions, error) {
	line := s.line
	request := &safeapply.PlanOptions{
		Destroy: line.command == "destroy" || line.switched("destroy", false), RefreshOnly: line.switched("refresh-only", false),
		CreateWorkspace: true, // as Terraform does
	}
	for _, f := range line.flags {
		if err := s.readFlag(f, request); err != nil {
			return nil, err
		}
		if slices.Contains(forwardedToPlan, f.name) {
			s.options.Env["TF_CLI_ARGS_plan"] += " " + plain.Word(f.String())
		}
		if slices.Contains(forwardedToApply, f.name) {
			s.options.Env["TF_CLI_ARGS_apply"] += " " + plain.Word(f.String())
		}
	}
	switch {
	case request.RefreshOnly && !line.switched("refresh", true):
		return nil, errors.New("-refresh-only and -refresh=false contradict each other; choose one")
	case s.view.json && line.value("json-into") != "":
		return nil, errors.New("-json and -json-into contradict each other; choose one")
	case len(line.operands) > 1, len(line.operands) == 1 && line.command != "apply":
		return nil, errors.New("there are too many arguments. Only apply takes one, a plan file, after all its flags; to name a directory, use -chdir")
	case len(line.operands) == 0 && usesPathCwd(line.dir):
		return nil, errors.New("-chdir would change path.cwd, which this configuration uses, since tfsafe runs Terraform in the directory itself; " +
			"run it from there, or use path.root")
	}
	return request, nil
}

func (s *command) readFlag(f flag, request *safeapply.PlanOptions) (err error) {
	_, notBoolean := strconv.ParseBool(f.value)
	switch {
	case !slices.Contains(flagsByCommand[s.line.command], f.name):
		return fmt.Errorf("-%.60s is not a flag of %s that tfsafe can honour; remove it", f.name, s.line.command)
	case slices.Contains(switches, f.name) && f.hasValue && notBoolean != nil:
		return fmt.Errorf("-%s takes true or false", f.name)
	case f.name == "target":
		request.Targets = append(request.Targets, f.value)
	case f.name == "replace":
		request.Replace = append(request.Replace, f.value)
	case f.name == "out" && f.value != "":
		request.Out = s.path(f.value)
	case f.name == "parallelism":
		if s.options.Parallelism, err = strconv.Atoi(f.value); err != nil || s.options.Parallelism < 1 {
			return errors.New("-parallelism takes a whole number above zero")
		}
	}
	return nil
}

// checkRequest refuses planning flags that a saved plan was not made with. Terraform would ignore them, and apply it all.
func (s *command) checkRequest(plan *safeapply.Plan, request *safeapply.PlanOptions) error {
	var flags []tfcli.Flag
	for _, f := range s.line.flags {
		flags = append(flags, tfcli.Flag{Name: f.name, Value: f.value})
	}
	selection := s.terraform.Selection(flags)
	switch summary := plan.Summary; {
	case len(selection) > 0 && !slices.Equal(selection, plan.Selection):
		return errors.New("-target and the like cannot change a saved plan, all of which would be applied; give the same ones to plan")
	case request.Destroy && summary.Add+summary.Change > 0:
		return errors.New("-destroy was given, but this plan creates or updates resources; make one with `plan -destroy`")
	case request.RefreshOnly && summary.Add+summary.Change+summary.Destroy > 0:
		return errors.New("-refresh-only was given, but this plan changes resources; make one with `plan -refresh-only`")
	}
	return nil
}

// path resolves a file name as Terraform would, after -chdir.
func (s *command) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(s.line.dir, name)
}

// usesPathCwd looks in the root module and those that init has recorded, if dir is not where we are.
func usesPathCwd(dir string) bool {
	if sameFile(dir, ".") {
		return false
	}
	type module struct{ Dir string }
	var installed struct{ Modules []module }
	data, _ := os.ReadFile(filepath.Join(tfconfig.DataDir(dir, os.Getenv), "modules", "modules.json"))
	_ = json.Unmarshal(data, &installed) // no record, no modules
	for _, m := range append(installed.Modules, module{"."}) {
		if !filepath.IsAbs(m.Dir) {
			m.Dir = filepath.Join(dir, m.Dir)
		}
		files, _ := tfconfig.Files(m.Dir) // Terraform reports what cannot be read
		for _, file := range files {
			if source, _ := os.ReadFile(file); bytes.Contains(source, []byte("path.cwd")) {
				return true
			}
		}
	}
	return false
}
