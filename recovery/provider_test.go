package recovery_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestProvidersAreAskedOnAScratchCopy(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("it plans several times with a real provider")
	}
	s, disk := newSite(t, object("base")), t.TempDir()
	versions := s.keepVersions()
	opts := versions.options()
	opts.AskProviders = true
	// A relative path out of the directory must lead to the same place in the copy.
	relative := must(filepath.Rel(s.Dir, disk))(t)
	opts.Runner.Env = withLocalProvider(t, s.Stack, file(relative, "lost")+file(disk, "deleted")+file(disk, "kept"))
	applying(s.Stack, "base")()
	s.overlap(func() { s.Terraform("apply", "-auto-approve", "-target=local_file.lost", "-target=local_file.deleted") },
		func() { s.Terraform("apply", "-auto-approve", "-target=local_file.kept") })
	writes := len(versions.versions)
	r := s.reconciler(opts)
	existence := func() (answers []string) {
		for _, o := range must(r.Report(t.Context()))(t).Objects {
			answers = append(answers, fmt.Sprint(o.Address, " ", o.Exists, " ", o.Condition))
		}
		return answers
	}

	// Where it finds nothing at all, the provider may have the wrong account.
	check(t, os.Remove(filepath.Join(disk, "deleted")))
	check(t, os.Rename(disk, disk+".away"))
	expect(t, "the answers in the wrong place", existence(), []string{
		"local_file.deleted unknown orphan", "local_file.lost unknown orphan", "local_file.kept unknown managed", "terraform_data.base unknown managed",
	})
	check(t, os.Rename(disk+".away", disk))
	config := s.Read("files.tf")
	s.Write("files.tf", strings.Replace(config, file(relative, "lost"), "", 1)) // which only the other writer declares
	expect(t, "the answers", existence(), []string{
		"local_file.deleted absent removed", "local_file.lost present orphan", "local_file.kept present managed", "terraform_data.base unknown managed",
	})
	s.Write("files.tf", config)
	expect(t, "the number of writes", len(versions.versions), writes)
	expect(t, "a state left in the checkout", s.Has("terraform.tfstate"), false)
	expect(t, "the changes", changesOf(must(r.Merge(t.Context(), nil))(t)), []string{"restore local_file.lost"})
	expect(t, "the work left", len(must(r.Verify(t.Context(), nil))(t).Remaining), 1)
}
