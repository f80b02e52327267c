package tfcli

import (
	"context"
	"maps"
	"slices"

	"github.com/hashicorp/terraform-exec/tfexec"

	"github.com/tfsafe/tfsafe/internal/lazy"
)

var (
	graphEdge = lazy.MustCompile(`(?m)^\s*"\[root\] (.+)" -> "\[root\] (.+)"\s*$`)
	// A valueNode passes a dependency on, and does no work of its own.
	valueNode    = lazy.MustCompile(`^(module\.[^. ]+\.)*(var|local|output|module)\.[^. ]+( \(.*\))?$`)
	resourceNode = lazy.MustCompile(`^((?:module\.[^. ]+\.)*[^. ]+\.[^. ]+) \(expand\)$`)
)

// Dependencies returns, for each managed resource in the configuration, those
// that it refers to, directly or through variables, locals, outputs and modules.
// Addresses have no keys. It leaves out any that are implied by the others.
func (c *CLI) Dependencies(ctx context.Context) (map[string][]string, error) {
	// Terraform's graph takes no variables, yet OpenTofu may need them to decrypt the state.
	variables, err := c.variablesAsEnvironment()
	if err != nil {
		return nil, err
	}
	informed := *c
	informed.env = maps.Clone(c.env)
	maps.Copy(informed.env, variables)
	var graph string
	err = informed.quietly(ctx, command{name: "graph", needsVersion: true}, func(ctx context.Context, tf *tfexec.Terraform) (err error) {
		graph, err = tf.Graph(ctx, tfexec.GraphType("plan"))
		return err
	})
	edges := map[string][]string{}
	for _, match := range graphEdge().FindAllStringSubmatch(graph, -1) {
		edges[match[1]] = append(edges[match[1]], match[2])
	}
	needs := map[string][]string{}
	for node := range edges {
		if resource := resourceAt(node); resource != "" {
			needs[resource] = resourcesUnder(node, edges)
		}
	}
	return needs, err
}

func resourceAt(node string) string {
	if match := resourceNode().FindStringSubmatch(node); match != nil && !valueNode().MatchString(node) {
		return match[1]
	}
	return ""
}

func resourcesUnder(node string, edges map[string][]string) (resources []string) {
	seen := map[string]bool{}
	for queue := slices.Clone(edges[node]); len(queue) > 0; queue = queue[1:] {
		next := queue[0]
		switch {
		case seen[next]:
		case valueNode().MatchString(next):
			queue = append(queue, edges[next]...)
		case resourceAt(next) != "":
			resources = append(resources, resourceAt(next))
		}
		seen[next] = true
	}
	return resources
}
