package tfsafe_test

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A snippet may use every public package of the module, and these.
var snippetImports = []string{
	"context", "errors", "fmt", "log", "net/http", "os", "testing", "time",
	"github.com/aws/aws-sdk-go-v2/config",
	"github.com/aws/aws-sdk-go-v2/service/dynamodb",
	"github.com/aws/aws-sdk-go-v2/service/s3",
	"github.com/hashicorp/terraform-exec/tfexec",
}

// snippetScope is all that a page may leave to its reader's program.
const snippetScope = `
var (
	ctx           context.Context
	dir, id       string
	runner        *safeapply.Runner
	lastSeq       int64
	locks         *changelock.Locks
	target        changelock.Target
	generation    changelock.Generation
	save          func(id string)
	newEmptyStore func(*testing.T) store.Store
)
`

var (
	goBlock     = regexp.MustCompile("(?ms)^ *```go\n(.*?)^ *```$")
	declaration = regexp.MustCompile(`^\s*(func|type) `)
	ellipsis    = regexp.MustCompile(`(?m)^[ \t]*\.\.\.$`)
	// A snippet stops before it has used its results.
	unused = regexp.MustCompile(`(declared|imported( as \w+)?) and not used`)
)

func TestTheManualsSnippetsCompile(t *testing.T) {
	c := newSnippetCompiler(t)
	var total int
	for _, pattern := range []string{"README.md", "docs/*.md", "examples/*/README.md"} {
		pages, _ := filepath.Glob(pattern) // the patterns are well formed
		for _, page := range pages {
			text, err := os.ReadFile(page)
			if err != nil {
				t.Fatal(err)
			}
			count, errs := c.compilePage(page, string(text))
			total += count
			for _, err := range errs {
				t.Error(err)
			}
		}
	}
	if total == 0 {
		t.Error("the manual has no Go snippets")
	}
}

func TestABrokenSnippetFailsWithItsPageAndLine(t *testing.T) {
	c := newSnippetCompiler(t)
	for line, want := range map[string]string{
		"runner.Fly(ctx)":            "runner.Fly undefined",
		"runner.Run(dir, nil)":       "cannot use dir",
		"safeapply.Options{Fast: 1}": "unknown field Fast",
		"fmt.Println(undeclared)":    "undefined: undeclared",
		"result := ]":                "expected operand",
	} {
		_, errs := c.compilePage("docs/page.md", "# Title\n\n```go\n...\n"+line+"\n```\n")
		if len(errs) == 0 || !strings.HasPrefix(errs[0].Error(), "docs/page.md:5:") || !strings.Contains(errs[0].Error(), want) {
			t.Errorf("%s: got %v, want %q at docs/page.md:5", line, errs, want)
		}
	}
}

// A snippetCompiler type-checks snippets against the compiled packages.
type snippetCompiler struct {
	fset     *token.FileSet
	importer types.Importer
	preamble string
}

func newSnippetCompiler(t *testing.T) *snippetCompiler {
	packages := slices.Clone(snippetImports)
	for _, pkg := range goList(t, `-f={{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, "./...") {
		if !strings.Contains(pkg, "/internal/") && !strings.Contains(pkg, "/examples/") {
			packages = append(packages, pkg)
		}
	}
	list := exec.Command("go", append([]string{"list", "-export", "-f={{.ImportPath}} {{.Export}}"}, packages...)...)
	list.Stderr = t.Output()
	out, err := list.Output()
	if err != nil {
		t.Fatalf("go list -export: %v", err)
	}
	exportFiles := map[string]string{}
	c := &snippetCompiler{fset: token.NewFileSet(), preamble: "package main\n"}
	for line := range strings.Lines(string(out)) {
		pkg, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		exportFiles[pkg] = file
		c.preamble += fmt.Sprintf("import %q\n", pkg)
	}
	c.preamble += snippetScope
	c.importer = importer.ForCompiler(c.fset, "gc", func(pkg string) (io.ReadCloser, error) { return os.Open(exportFiles[pkg]) })
	return c
}

// compilePage returns how many snippets a page has, and their errors.
func (c *snippetCompiler) compilePage(page, text string) (count int, errs []error) {
	blocks := goBlock.FindAllStringSubmatchIndex(text, -1)
	for _, block := range blocks {
		start, end := block[2], block[3]
		errs = append(errs, c.compile(page, 1+strings.Count(text[:start], "\n"), text[start:end])...)
	}
	return len(blocks), errs
}

// compile takes declarations, or statements of a function that returns an error. A line of "..." stands for omitted code.
func (c *snippetCompiler) compile(page string, line int, snippet string) (errs []error) {
	source := fmt.Sprintf("//line %s:%d:1\n%s", page, line, ellipsis.ReplaceAllString(snippet, ""))
	if !declaration.MatchString(snippet) {
		source = "func _() error {\n" + source + "return nil\n}\n"
	}
	file, err := parser.ParseFile(c.fset, "snippetScope", c.preamble+source, parser.SkipObjectResolution)
	if err != nil {
		return []error{err}
	}
	config := types.Config{Importer: c.importer, Error: func(err error) {
		if !unused.MatchString(err.Error()) {
			errs = append(errs, err)
		}
	}}
	_, _ = config.Check("main", c.fset, []*ast.File{file}, nil) // config.Error has seen every error
	return errs
}
