package recovery

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tfsafe/tfsafe/liveness"
	"github.com/tfsafe/tfsafe/recovery/internal/evidence"
)

// addCalls gives each call to its writer, and to the objects that it names.
// Successful calls that name only other things may show an object that
// nothing else does, so they are listed apart.
func (r *Report) addCalls(calls []liveness.Call) {
	byID := map[string][]*Object{}
	for i, o := range r.Objects {
		if o.ID != "" {
			byID[o.ID] = append(byID[o.ID], &r.Objects[i])
		}
	}
	for _, call := range calls {
		w := r.writerOf(call)
		w.Calls = append(w.Calls, call)
		var named []*Object
		for _, resource := range call.Resources {
			// An ARN or a path ends in the ID.
			for _, o := range slices.Concat(byID[resource], byID[resource[strings.LastIndexAny(resource, ":/")+1:]]) {
				if !slices.Contains(named, o) {
					named = append(named, o)
					o.Calls = append(o.Calls, call)
				}
			}
		}
		if len(named) == 0 && len(call.Resources) > 0 && !call.Failed {
			r.Unexplained = append(r.Unexplained, call)
		}
	}
}

func (r *Report) writerOf(call liveness.Call) *Writer {
	name := "cloud user " + cmp.Or(call.User, "(unnamed)")
	if call.RunID != "" {
		name = evidence.RunName(call.RunID)
	}
	i := slices.IndexFunc(r.Writers, func(w Writer) bool { return w.Name == name })
	if i < 0 {
		i = len(r.Writers)
		r.Writers = append(r.Writers, Writer{Name: name, RunID: call.RunID, Timeline: []Work{}})
	}
	return &r.Writers[i]
}
