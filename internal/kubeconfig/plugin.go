package kubeconfig

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"time"
)

// tokenReuse is how long a token that states no expiry is used for.
const tokenReuse = time.Minute

// A plugin is a program that prints an ExecCredential, such as `aws eks get-token`.
type plugin struct {
	APIVersion string `yaml:"apiVersion"`
	Command    string
	Args       []string
	Env        []variable
	dir        string

	mu      sync.Mutex
	cached  string
	renewAt time.Time
}

type variable struct{ Name, Value string }

func (p *plugin) token(ctx context.Context) (string, error) {
	p.mu.Lock()
	cached := p.cached
	fresh := time.Now().Before(p.renewAt)
	p.mu.Unlock()
	if fresh {
		return cached, nil
	}
	token, expiry, err := p.run(ctx)
	if err != nil {
		return "", err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cached = token
	p.renewAt = expiry.Add(-10 * time.Second)
	if expiry.IsZero() {
		p.renewAt = time.Now().Add(tokenReuse)
	}
	return token, nil
}

func (p *plugin) run(ctx context.Context) (token string, expiry time.Time, err error) {
	cmd := exec.CommandContext(ctx, p.Command, p.Args...)
	cmd.Dir = p.dir
	cmd.WaitDelay = time.Second
	cmd.Env = append(os.Environ(),
		fmt.Sprintf(`KUBERNETES_EXEC_INFO={"apiVersion":%q,"kind":"ExecCredential","spec":{"interactive":false}}`, p.APIVersion))
	for _, v := range p.Env {
		cmd.Env = append(cmd.Env, v.Name+"="+v.Value)
	}
	out, err := cmd.Output()
	if err != nil {
		return "", time.Time{}, fmt.Errorf("the Kubernetes credential plugin %s failed; run it by hand to see why: %w", p.Command, err)
	}
	var credential struct {
		Status struct {
			Token               string
			ExpirationTimestamp time.Time
		}
	}
	if json.Unmarshal(out, &credential) != nil || credential.Status.Token == "" {
		return "", time.Time{}, fmt.Errorf("the Kubernetes credential plugin %s printed no token, and tfsafe takes no other credential from a plugin", p.Command)
	}
	return credential.Status.Token, credential.Status.ExpirationTimestamp, nil
}
