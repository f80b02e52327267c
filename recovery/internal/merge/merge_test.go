package merge_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/tfstate"
	"github.com/tfsafe/tfsafe/internal/tfstate/statetest"
	"github.com/tfsafe/tfsafe/recovery/internal/merge"
)

func TestMerge(t *testing.T) {
	for name, test := range map[string]struct {
		// base holds each possible base, between bars. "?" is none.
		base, current, lost string
		keep, take          string
		want, refused       string
	}{
		"each creates":                 {base: "a=1", current: "a=1 b=2<a", lost: "a=1 c=3<a", want: "a=1 b=2<a c=3<a"},
		"instances of one resource":    {base: "a[0]=1", current: "a[0]=1 a[1]=2", lost: "a[0]=1 a[2]=3", want: "a[0]=1 a[1]=2 a[2]=3"},
		"an update and a delete":       {base: "a=1 b=2 c=3", current: "a=1 b=2", lost: "a=1:new c=3", want: "a=1:new"},
		"the same change":              {base: "a=1", current: "a=1:new", lost: "a=1:new b=2<a", want: "a=1:new b=2<a"},
		"deposed objects stay":         {base: "a=1", current: "a=1 b=3", lost: "a=2 a=1~", want: "a=2 a=1~ b=3"},
		"only the dependencies change": {base: "a=1 b=2", current: "a=1 b=2 c=3", lost: "a=1 b=2<a", want: "a=1 b=2<a c=3"},
		"one builds on an update":      {base: "a=1", current: "a=1:new", lost: "a=1 b=2<a", want: "a=1:new b=2<a"},
		"one moves":                    {base: "a=1", current: "a=1 b=2", lost: "c=1", want: "b=2 c=1"},
		"data sources never conflict":  {base: "data.a=1", current: "data.a=2", lost: "data.a=3 data.b=4", want: "data.a=2 data.b=4"},
		"outputs": {base: "output.a=1 output.b=1", current: "output.a=2 output.b=1", lost: "output.a=1 output.c=3",
			want: "output.a=2 output.c=3"},
		"IDs that are constants": {current: "random_password.a=none:x", lost: "random_password.b=none:y",
			want: "random_password.a=none:x random_password.b=none:y"},

		"both create":             {current: "a=1", lost: "a=2", refused: "both_created t.a"},
		"both update, or refresh": {base: "a=1", current: "a=1:x", lost: "a=1:y", refused: "both_changed t.a"},
		"an update of a delete":   {base: "a=1", current: "", lost: "a=1:y", refused: "both_changed t.a"},
		"built on a destroy":      {base: "a=1", current: "", lost: "a=1 b=2<a", refused: "lost_dependency t.b t.a"},
		"built on a replacement":  {base: "a[0]=1", current: "a[0]=1 b=2<a", lost: "a[0]=3", refused: "lost_dependency t.b t.a[0]"},
		"built on one with no ID": {base: "a=:x", current: "a=:x b=2<a", lost: "a=:y", refused: "lost_dependency t.b t.a"},
		"each builds on the other's update": {
			base: "a=1 b=2", current: "a=1:new b=2 c=3<b", lost: "a=1 b=2:new d=4<a", refused: "crossed t.c t.d",
		},
		"both rename":                  {base: "a=1", current: "b=1", lost: "c=1", refused: "two_addresses t.b t.c"},
		"a rename and a destroy":       {base: "a=1", current: "", lost: "c=1", refused: "moved_and_destroyed t.c"},
		"an output fed by both":        {base: "output.o=1", current: "output.o=2", lost: "output.o=3", refused: "shared_output output.o"},
		"another provider":             {base: "a[0]=1@p", current: "a[0]=1@q", lost: "a[0]=1@p a[1]=2@p", refused: "other_provider t.a[0] t.a[1]"},
		"a newer schema":               {base: "a=1", current: "a=1 c=3", lost: "a=1 b=2#1", refused: "other_schema t.b"},
		"no base":                      {base: "?", current: "a=1 b=2", lost: "a=1 c=3", refused: "ambiguous_base t.b; ambiguous_base t.c"},
		"the base may be a checkpoint": {base: "a=1 b=2|a=1", current: "a=1 d=4", lost: "a=1 b=2 c=3", refused: "ambiguous_base t.b"},
		"the bases agree":              {base: "a=1 b=2|a=1", current: "a=1 b=2 d=4", lost: "a=1 b=2 c=3", want: "a=1 b=2 c=3 d=4"},

		"a side is chosen":               {current: "a=1 b=3", lost: "a=2 c=4", take: "t.a", want: "a=2 b=3 c=4"},
		"a pattern only meets conflicts": {current: "a=1 b=3", lost: "a=2 c=4", keep: "*", want: "a=1 b=3 c=4"},
		"a choice strands a dependent":   {current: "a=1", lost: "a=2 c=4<a", keep: "t.a", refused: "lost_dependency t.c t.a"},
		"the dependent goes with it":     {current: "a=1", lost: "a=2 c=4<a", keep: "*", want: "a=1"},
		"the dependent is vouched for":   {current: "a=1", lost: "a=2 c=4<a", keep: "t.a", take: "t.c", want: "a=1 c=4<a"},
		"one rename is chosen":           {base: "a=1", current: "b=1", lost: "c=1", take: "*", want: "c=1"},
		"both renames cannot be":         {base: "a=1", current: "b=1", lost: "c=1", keep: "t.b", take: "t.c", refused: "two_addresses t.b t.c"},
	} {
		t.Run(name, func(t *testing.T) {
			fork := merge.Fork{Current: statetest.Parse(t, 2, test.current), Lost: statetest.Parse(t, 2, test.lost)}
			for base := range strings.SplitSeq(test.base, "|") {
				if base != "?" {
					fork.Bases = append(fork.Bases, statetest.Parse(t, 1, base))
				}
			}
			result := merge.Merge(fork, func(at string) merge.Side {
				switch {
				case tfstate.Matcher(test.keep)(at):
					return merge.Current
				case tfstate.Matcher(test.take)(at):
					return merge.Lost
				}
				return 0
			})
			if got := conflicts(result); got != test.refused {
				t.Fatalf("the conflicts are %q, want %q", got, test.refused)
			}
			if wrong := statetest.Differences(reread(t, result.State), statetest.Parse(t, 2, test.want)); test.refused == "" && wrong != nil {
				t.Errorf("the result is wrong at %s", wrong)
			}
		})
	}
}

func TestLineage(t *testing.T) {
	fork := merge.Fork{Bases: []tfstate.File{{}}, Lost: statetest.Parse(t, 1, "a=1")}
	if result := merge.Merge(fork, nil); result.Conflicts != nil || result.State.Lineage != "l" || len(result.State.Entries) != 1 {
		t.Errorf("into no state at all: %+v", result)
	}
	fork.Current.Lineage = "another"
	if got := conflicts(merge.Merge(fork, nil)); got != "other_lineage t.a" {
		t.Errorf("into another state: %q", got)
	}
}

func conflicts(result merge.Result) string {
	var lines []string
	for _, c := range result.Conflicts {
		lines = append(lines, fmt.Sprint(c.Hazard, " ", strings.Join(c.Addresses, " ")))
	}
	return strings.Join(lines, "; ")
}

func reread(t testing.TB, file tfstate.File) tfstate.File {
	t.Helper()
	data, err := file.Encode()
	if err == nil {
		file, err = tfstate.Parse(data)
	}
	if err != nil {
		t.Fatal(err)
	}
	return file
}
