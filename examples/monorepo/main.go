// Monorepo is a small CI tool. It plans root modules in parallel, prints Markdown
// for a pull request, and with -apply applies each after those that it reads from:
//
//	monorepo -C stacks -apply network database=network app=network,database
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/tfsafe/tfsafe/safeapply"
)

type stack struct {
	name, review string
	after        []*stack
	runner       *safeapply.Runner
	options      safeapply.PlanOptions
	plan         *safeapply.Plan // nil until its upstreams have outputs
	applying     errgroup.Group
}

func main() {
	root := flag.String("C", ".", "the `directory` that holds the stacks")
	apply := flag.Bool("apply", false, "apply the plans")
	flag.Parse()
	ctx, _ := safeapply.SignalContext(context.Background())
	// A stack may be planned again after the review, so none may destroy anything.
	opts := &safeapply.Options{Policy: safeapply.Policy{MaxDestroy: new(0)}}
	if err := run(ctx, *root, flag.Args(), *apply, opts, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, root string, specs []string, apply bool, opts *safeapply.Options, out io.Writer) (err error) {
	stacks := make([]*stack, len(specs))
	byName := map[string]*stack{}
	for i, spec := range specs {
		name, upstreams, _ := strings.Cut(spec, "=")
		s := &stack{name: name, options: safeapply.PlanOptions{CheckPolicy: true}}
		for upstream := range strings.FieldsFuncSeq(upstreams, func(r rune) bool { return r == ',' }) {
			dir, err := filepath.Rel(name, upstream)
			if byName[upstream] == nil || err != nil {
				return fmt.Errorf("list %s before %s, which reads from it", upstream, name)
			}
			s.after = append(s.after, byName[upstream])
			s.options.After = append(s.options.After, safeapply.Upstream{Dir: dir})
		}
		s.runner, err = safeapply.New(filepath.Join(root, name), opts)
		if err != nil {
			return err
		}
		stacks[i] = s
		byName[name] = s
	}
	var planning errgroup.Group
	planning.SetLimit(4)
	for _, s := range stacks {
		planning.Go(func() error { return s.named(s.makePlan(ctx)) })
	}
	err = planning.Wait()
	for _, s := range stacks {
		fmt.Fprintln(out, s.review)
	}
	if err != nil || !apply {
		return err
	}
	for _, s := range stacks { // A failure stops only what depends on it.
		s.applying.Go(func() error { return s.named(s.applyInTurn(ctx)) })
	}
	for _, s := range stacks {
		err = errors.Join(err, s.applying.Wait())
	}
	return err
}

func (s *stack) makePlan(ctx context.Context) (err error) {
	for _, upstream := range s.after {
		if outputs, err := upstream.runner.Outputs(ctx, nil); len(outputs) == 0 {
			s.review = fmt.Sprintf("### %s: planned once %s is applied\n", s.name, upstream.name)
			return err
		}
	}
	s.plan, err = s.runner.Plan(ctx, &s.options)
	if s.plan == nil {
		return err
	}
	review, showErr := s.plan.Markdown(ctx, &safeapply.MarkdownOptions{Title: s.name, MaxBytes: 10_000})
	s.review = review
	return errors.Join(err, showErr)
}

func (s *stack) applyInTurn(ctx context.Context) (err error) {
	for _, upstream := range s.after {
		if upstream.applying.Wait() != nil {
			return fmt.Errorf("not applied, since %s was not", upstream.name)
		}
	}
	if s.plan != nil {
		if _, err = s.runner.Apply(ctx, s.plan); !errors.Is(err, safeapply.ErrUpstreamChanged) {
			return err
		}
	}
	_, err = s.runner.Run(ctx, &s.options)
	return err
}

func (s *stack) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", s.name, err)
}
