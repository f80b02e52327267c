package history_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tfsafe/tfsafe/internal/tfstate/statetest"
	"github.com/tfsafe/tfsafe/recovery/internal/history"
)

func TestForks(t *testing.T) {
	for name, test := range map[string]struct {
		// Each version is "SERIAL FLAGS: ENTRIES". It is listed unless it is seen (by polling) or unsaved.
		// The last that is not unsaved is the current one.
		versions []string
		// want has "LOST from BASE..." for each fork, by position.
		want string
	}{
		"one writer":                            {[]string{"1: a=1", "2: a=1 b=2", "3: a=1"}, ""},
		"a push skips a serial":                 {[]string{"1: a=1", "2: a=1 b=2", "4: a=1 b=2 c=3"}, ""},
		"two writes from one base":              {[]string{"1: a=1", "2: a=1 b=2", "2: a=1 c=3"}, "1 from 0"},
		"applies since the fork":                {[]string{"1: a=1", "2: a=1 b=2", "2: a=1 c=3", "3: a=1 c=3 d=4", "4: a=1"}, "1 from 0"},
		"a rollback":                            {[]string{"1: a=1", "2: a=1 b=2", "3: a=1 b=2 c=3", "2: a=1"}, "2 from 0"},
		"a first apply's checkpoint is dropped": {[]string{"5: a=1 b=2", "5: a=1 b=2", "6: c=3"}, "0 from ?"},
		"a restored version":                    {[]string{"1: a=1", "2: a=1 b=2", "1: a=1"}, "1 from 0"},
		"three writers":                         {[]string{"1: a=1", "2: a=1 b=2", "2: a=1 c=3", "2: a=1 d=4"}, "1 from 0; 2 from 0"},
		"a mend by hand":                        {[]string{"1: a=1", "2: a=1 b=2", "2: a=1 c=3", "3: a=1 b=2 c=3"}, "1 from 0 ?; 2 from 0 ?"},
		"a push erases an apply":                {[]string{"1: z=1", "2: z=1 a=1", "3: z=1 a=1 b=2", "7: z=1 a=1 c=3"}, "2 from 1 2"},
		"a first apply is dropped":              {[]string{"1: a=1", "1: a=1"}, "0 from ?"},
		"the intruder read a checkpoint":        {[]string{"1: a=1", "2: a=1 b=2", "3: a=1 d=4", "3: a=1 b=2 c=3"}, "2 from 1"},
		"the intruder read what was before a checkpoint": {
			[]string{"1: a=1", "2: a=1 b=2", "2: a=1 d=4", "3: a=1 b=2 c=3"}, "2 from 0",
		},
		"checkpoints on both sides": {[]string{"1: a=1", "2: a=1 b=2", "2: a=1 d=4", "3: a=1 b=2 c=3", "3: a=1 d=4 e=5"}, "3 from 0"},
		"polling missed the intruder's checkpoint": {
			[]string{"1 seen start: a=1", "2 seen: a=1 b=2", "3 seen: a=1 b=2 c=3", "3 seen: a=1 d=4"}, "2 from 0 1",
		},
		"polling missed the base":              {[]string{"2 seen: a=1 b=2", "2 seen: a=1 c=3"}, "0 from ?"},
		"the first seen may be a checkpoint":   {[]string{"2 seen: a=1 b=2", "3 seen: a=1 b=2 c=3", "3 seen: a=1 d=4"}, "1 from 0 ?"},
		"an unsaved state":                     {[]string{"1: a=1", "2: a=1 b=2", "4 unsaved: a=1 b=2 c=3"}, "2 from 1"},
		"an unsaved state, and an apply since": {[]string{"1: z=1", "2: z=1 a=1", "3: z=1 a=1 b=2", "3 unsaved: z=1 a=1 c=3"}, "3 from 1"},
	} {
		t.Run(name, func(t *testing.T) {
			var versions []*history.Version
			var current *history.Version
			for _, text := range test.versions {
				head, entries, _ := strings.Cut(text, ":")
				flags := strings.Fields(head)
				serial, _ := strconv.ParseUint(flags[0], 10, 64)
				v := &history.Version{File: statetest.Parse(t, serial, entries), Listed: len(flags) == 1,
					Unsaved: slices.Contains(flags, "unsaved"), Start: slices.Contains(flags, "start")}
				if versions = append(versions, v); !v.Unsaved {
					current = v
				}
			}
			var got []string
			for _, fork := range history.Forks(versions, current) {
				text := fmt.Sprint(slices.Index(versions, fork.Lost), " from")
				for _, base := range fork.Bases {
					text += fmt.Sprint(" ", slices.Index(versions, base))
				}
				if fork.Open {
					text += " ?"
				}
				got = append(got, text)
			}
			if text := strings.Join(got, "; "); text != test.want {
				t.Errorf("got %q, want %q", text, test.want)
			}
		})
	}
}
