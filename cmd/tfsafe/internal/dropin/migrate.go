package dropin

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/tfsafe/tfsafe/internal/attempt"
	"github.com/tfsafe/tfsafe/internal/bridge"
	"github.com/tfsafe/tfsafe/internal/deployed"
	"github.com/tfsafe/tfsafe/internal/scratch"
	"github.com/tfsafe/tfsafe/internal/session"
	"github.com/tfsafe/tfsafe/internal/tfcli"
	"github.com/tfsafe/tfsafe/internal/tfconfig"
	"github.com/tfsafe/tfsafe/statelock"
)

const (
	stateFile     = "terraform.tfstate"
	workspacesDir = "terraform.tfstate.d"
)

// mayMigrate reports whether an init may copy a state. Terraform offers to
// copy a local one into a new backend without being asked.
func (l *commandLine) mayMigrate() bool {
	if !l.switched("backend", true) {
		return false
	}
	if l.recordedBackend() != nil {
		return l.switched("migrate-state", false) || l.switched("force-copy", false)
	}
	states, _ := fs.Glob(os.DirFS(l.dir), workspacesDir+"/*/"+stateFile) // the pattern is valid
	hasState := slices.ContainsFunc(append(states, stateFile), func(name string) bool {
		info, err := os.Stat(filepath.Join(l.dir, name))
		return err == nil && info.Size() > 0
	})
	if !hasState {
		return false
	}
	module, err := tfconfig.Read(l.dir)
	return err != nil || module.DeclaresBackend
}

// A migration is where an init copies state from and to.
type migration struct {
	source, destination backend
	selected            string
}

func (s *command) migration() (m migration, err error) {
	m.selected, err = s.line.selectedWorkspace()
	if err != nil {
		return m, err
	}
	m.source = s.sourceBackend()
	m.destination, err = s.declaredBackend()
	if err != nil {
		return m, fmt.Errorf("the state that this would copy over cannot be looked at, so it could not be kept: %w", err)
	}
	return m, nil
}

// migrate runs an init as a guarded write on every state that it may copy from or over.
func (s *command) migrate(ctx context.Context) error {
	if err := s.open(ctx); err != nil {
		return err
	}
	m, err := s.migration()
	if err != nil {
		return err
	}
	// The directory declares only one backend, and is initialised for only the other. So each gets a directory of its own.
	root, cleanUp, err := scratch.Dir("migration")
	if err != nil {
		return err
	}
	defer cleanUp()
	g := &migrationGuard{command: s, migration: m}
	defer g.close(ctx)
	if err := g.openStates(ctx, root); err != nil {
		return err
	}
	g.run(ctx, nil)
	return verdictOn(g.failure, errors.Join(g.verdicts...))
}

// A migrationGuard is the guarded writes of one migration, each inside the one before.
type migrationGuard struct {
	*command
	migration migration
	// calls has the destinations first.
	calls        []bridge.Call
	destinations int

	// failure is Terraform's own, or why it was not run.
	failure  error
	verdicts []error
}

func (g *migrationGuard) openStates(ctx context.Context, root string) error {
	workspaces, err := g.openBackend(ctx, filepath.Join(root, "source"), g.migration.source, nil)
	if err != nil {
		return fmt.Errorf("opening the backend that the state is in now: %w", err)
	}
	sources := len(g.calls)
	// Opening a workspace in HCP Terraform would create it, and the service keeps every version itself.
	if kind := g.migration.destination.kind; kind != statelock.Cloud && kind != statelock.Remote {
		if _, err := g.openBackend(ctx, filepath.Join(root, "destination"), g.migration.destination, workspaces); err != nil {
			return fmt.Errorf("opening the backend that the state would be copied to: %w", err)
		}
	}
	g.destinations = len(g.calls) - sources
	slices.Reverse(g.calls)
	return nil
}

// openBackend opens these workspaces of a backend, or all that it has if they are nil, and returns their names.
func (g *migrationGuard) openBackend(ctx context.Context, dir string, b backend, workspaces []string) ([]string, error) {
	if err := b.declareIn(dir, g.terraform.MayEncryptState()); err != nil {
		return nil, err
	}
	options := g.options
	options.Vars, options.VarFiles = nil, nil
	options.Env = g.environment()
	options.Env["TF_DATA_DIR"] = ".terraform"
	options.Env["TF_WORKSPACE"] = ""
	tf, err := tfcli.New(tfcli.Config{Dir: dir, Binary: g.binary, Env: options.Env})
	if err != nil {
		return nil, err
	}
	existing, err := tf.Workspaces(ctx)
	switch {
	case b.kind == statelock.HTTP:
		workspaces = []string{statelock.DefaultWorkspace} // it has no others
	case workspaces != nil:
	case err != nil:
		workspaces = []string{g.migration.selected} // the credentials may be good for no other
	default:
		workspaces = existing
	}

	for _, options.Workspace = range workspaces {
		call, err := g.openState(ctx, dir, options)
		if err != nil {
			return nil, err
		}
		// If only the credentials change, both ends are one state, which would wait for itself.
		if slices.ContainsFunc(g.calls, func(c bridge.Call) bool { return c.Session().State == call.Session().State }) {
			call.Close(ctx)
			continue
		}
		g.calls = append(g.calls, call)
	}
	return workspaces, nil
}

// run guards the next state. Once editors has one for each, it runs the init.
func (g *migrationGuard) run(ctx context.Context, editors []*tfcli.Editor) {
	next := len(editors)
	if next == len(g.calls) {
		g.failure = g.runInit(ctx, editors)
		return
	}
	end := attempt.Source
	if next < g.destinations {
		end = attempt.Destination
	}
	report, err := g.guard(ctx, g.calls[next], end, func(ctx context.Context, e *tfcli.Editor) error {
		g.run(ctx, append(editors, e))
		return g.failure
	})
	if report.RunID == "" {
		if end == attempt.Destination {
			err = fmt.Errorf("it would copy over %s, where %w", g.calls[next].Session().State, err)
		}
		g.failure = err
	}
	// A plain failure comes back through every guard, and is said once.
	if len(report.Holds) > 0 || report.UnlockFailed || len(g.verdicts) == 0 && err != nil {
		g.verdicts = append(g.verdicts, err)
	}
}

func (g *migrationGuard) runInit(ctx context.Context, editors []*tfcli.Editor) error {
	now, err := g.command.migration()
	if err != nil {
		return err
	}
	if !reflect.DeepEqual(now, g.migration) {
		return errors.New("the directory's backend or workspace was changed while this waited, so nothing was copied; run it again")
	}
	attached := g.attached()
	attached.InitOf = g.terraform.Dir()
	attached.Others = editors[1:]
	before := g.readDestinations(ctx)
	g.view.flush(ctx)
	if err := editors[0].RunAttached(ctx, attached); err != nil {
		return err
	}
	for i, after := range g.readDestinations(ctx) {
		// The user may have declined the copy.
		if after != nil && after.Resources > 0 && (before[i] == nil || *before[i] != *after) {
			g.recordCopy(ctx, g.calls[i].Session(), *after)
		}
	}
	return nil
}

// readDestinations has nil for a state that cannot be read.
func (g *migrationGuard) readDestinations(ctx context.Context) []*deployed.State {
	states := make([]*deployed.State, g.destinations)
	for i := range states {
		states[i], _ = g.calls[i].Session().Summary(ctx)
	}
	return states
}

func (g *migrationGuard) recordCopy(ctx context.Context, destination *session.Session, now deployed.State) {
	workspace := destination.State.Workspace
	if g.migration.destination.kind == statelock.HTTP {
		workspace = g.migration.selected // it has room for only that one
	}
	for _, call := range g.calls[g.destinations:] {
		if source := call.Session(); source.State.Workspace == workspace {
			destination.Persist(ctx, "record the migration", func(ctx context.Context) error { return destination.MigratedFrom(ctx, source, now) })
		}
	}
}

func (g *migrationGuard) close(ctx context.Context) {
	for _, call := range g.calls {
		call.Close(ctx)
	}
}
