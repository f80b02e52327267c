package tfcli

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/hashicorp/go-version"
	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/tfsafe/tfsafe/internal/tfconfig"
	"github.com/tfsafe/tfsafe/internal/tfmsg"
	"github.com/tfsafe/tfsafe/statelock"
)

// DoubleVersion is the release of Terraform that a [Double] poses as.
const DoubleVersion = "1.15.5"

// A Double stands in for the binary, in tests. Its output is parsed, masked and judged as
// Terraform's is. It needs no init: its backend is the one that the configuration declares.
type Double interface {
	// Run prints what the command would, a line at a time, and returns its exit code.
	Run(request Request, stdout func(line []byte)) (code int, err error)
}

// A Request is a command for a [Double].
type Request struct {
	// Command is as typed, such as "state pull".
	Command string
	State   statelock.State
	// Plan is the file that is saved, shown or applied.
	Plan                               string
	JSON, Destroy, RefreshOnly, NoLock bool
	Variables                          map[string]json.RawMessage
}

func (c *CLI) useDouble(double Double) error {
	c.double = double
	c.binary = "scripted-terraform"
	return c.accept(tfmsg.Version{Product: tfmsg.Terraform, Number: version.Must(version.NewVersion(DoubleVersion))})
}

func (c *CLI) declaresBackend() bool {
	module, err := tfconfig.Read(c.dir)
	return err == nil && module.DeclaresBackend
}

func (c *CLI) runDouble(ctx context.Context, cmd command) (Exit, error) {
	if err := ctx.Err(); err != nil {
		return Exit{}, err
	}
	request, err := c.requestFor(cmd)
	if err != nil {
		return Exit{}, err
	}
	var output strings.Builder
	code, err := c.double.Run(request, func(line []byte) {
		output.Write(line)
		if cmd.stdout != nil {
			cmd.stdout(line)
		}
	})
	if err == nil && cmd.reply != nil {
		err = cmd.reply(output.String())
	}
	return Exit{Code: code, Direct: true, command: cmd.name}, err
}

func (c *CLI) requestFor(cmd command) (Request, error) {
	backend, err := c.Backend()
	if err != nil {
		return Request{}, err
	}
	values, err := c.givenValues()
	if err != nil {
		return Request{}, err
	}
	request := cmd.request
	request.Command = cmd.name
	request.State = backend.State()
	request.Variables = map[string]json.RawMessage{}
	for name, value := range values {
		request.Variables[name], err = json.Marshal(ctyjson.SimpleJSONValue{Value: value})
		if err != nil {
			return Request{}, fmt.Errorf("variable %q: %w", name, err)
		}
	}
	return request, nil
}

// into returns a reply that keeps the output as it is.
func into(text *string) func(string) error {
	return func(output string) error {
		*text = output
		return nil
	}
}
