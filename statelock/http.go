package statelock

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/tfsafe/tfsafe/internal/httpapi"
	"github.com/tfsafe/tfsafe/internal/inspection"
	"github.com/tfsafe/tfsafe/internal/proc"
)

const (
	httpTimeout  = 15 * time.Second
	maxRedirects = 10
	// Another inspection's lock is gone within a round trip, unless it crashed.
	inspectionRetries = 5
	inspectionPause   = 40 * time.Millisecond
)

// httpInspector speaks the http backend's protocol, which cannot read a lock:
// only a refused LOCK shows the holder. A LOCK that wins is released at once.
type httpInspector struct {
	backend *Backend
	client  *http.Client
}

func newHTTPInspector(b *Backend) (Inspector, error) {
	if err := b.CheckLocking(); err != nil {
		return nil, err
	}
	if b.Setting("unlock_address", "TF_HTTP_UNLOCK_ADDRESS") == "" {
		return nil, fmt.Errorf("%w: without unlock_address, an inspection could not release its lock", ErrNoInspector)
	}
	config, err := httpTLSConfig(b)
	if err != nil {
		return nil, err
	}
	// No keep-alives: an inspector has no Close, so it must leave nothing open.
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, DisableKeepAlives: true}
	return &httpInspector{backend: b, client: &http.Client{Transport: transport, Timeout: httpTimeout, CheckRedirect: keepMethod}}, nil
}

// A redirect can turn LOCK into GET, and a sign-in page's 200 would then pass for a free
// lock. keepMethod prevents that.
func keepMethod(next *http.Request, via []*http.Request) error {
	if next.Method != via[0].Method || len(via) == maxRedirects {
		return http.ErrUseLastResponse
	}
	return nil
}

func httpTLSConfig(b *Backend) (*tls.Config, error) {
	config := &tls.Config{InsecureSkipVerify: b.Enabled("skip_cert_verification")}
	if ca := b.Setting("client_ca_certificate_pem", "TF_HTTP_CLIENT_CA_CERTIFICATE_PEM"); ca != "" {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(ca)) {
			return nil, errors.New("client_ca_certificate_pem holds no certificate")
		}
	}
	if cert := b.Setting("client_certificate_pem", "TF_HTTP_CLIENT_CERTIFICATE_PEM"); cert != "" {
		pair, err := tls.X509KeyPair([]byte(cert), []byte(b.Setting("client_private_key_pem", "TF_HTTP_CLIENT_PRIVATE_KEY_PEM")))
		if err != nil {
			return nil, fmt.Errorf("client_certificate_pem: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func (h *httpInspector) Inspect(ctx context.Context) (*Lock, error) {
	lock, _, err := h.inspect(ctx)
	return lock, err
}

// inspect also returns the holder's record as the server gave it.
func (h *httpInspector) inspect(ctx context.Context) (*Lock, []byte, error) {
	for try := 0; ; try++ {
		if err := ctx.Err(); err != nil {
			return nil, nil, err
		}
		// An abandoned LOCK might still succeed and never be released, so each try runs to its end.
		lock, record, err := h.contend(context.WithoutCancel(ctx))
		momentary := lock != nil && lock.Operation == OperationInspect
		if !momentary && !errors.Is(err, errUnreleased) || try == inspectionRetries || ctx.Err() != nil {
			return lock, record, err
		}
		time.Sleep(inspectionPause)
	}
}

func newInspectionLock() *Lock {
	id := newUUID()
	return &Lock{ID: id, Operation: OperationInspect, Who: proc.Who(), Created: time.Now().UTC(), Info: inspection.Info(id)}
}

// tryLock asks for the lock once. If someone else has it, it returns their record and no error.
func (h *httpInspector) tryLock(ctx context.Context, ours *Lock) (won bool, holder []byte, err error) {
	status, body, err := h.lock(ctx, wireForm(ours))
	switch {
	case neverSent(err):
		return false, nil, err
	case err != nil:
		return false, nil, abandon(ours, err)
	case status >= http.StatusInternalServerError:
		return false, nil, abandon(ours, fmt.Errorf("the lock address answered HTTP %d", status))
	case status == http.StatusOK:
		return true, nil, nil
	case status != http.StatusConflict && status != http.StatusLocked:
		return false, nil, fmt.Errorf("the lock address answered HTTP %d; check the backend's address and credentials", status)
	}
	return false, body, nil
}

func (h *httpInspector) contend(ctx context.Context) (*Lock, []byte, error) {
	ours := newInspectionLock()
	won, body, err := h.tryLock(ctx, ours)
	if err != nil {
		return nil, nil, err
	}
	// A server that ignores IDs would let an UNLOCK free anyone's lock. So we send one only if
	// the server has just said that the lock is ours.
	if won {
		return nil, nil, h.release(ctx, ours)
	}
	holder, err := ParseLock(body)
	if err != nil {
		return holder, bytes.TrimSpace(body), err
	}
	if earlier := retrieve(holder.ID); earlier != nil {
		return nil, nil, h.release(ctx, earlier)
	}
	if holder.Info == ours.Info {
		// GitLab fills these in from the caller's request.
		holder = &Lock{ID: holder.ID, Who: holder.Who, Created: holder.Created}
	}
	return holder, bytes.TrimSpace(body), nil
}

var errUnreleased = errors.New("it could not be released")

func (h *httpInspector) release(ctx context.Context, ours *Lock) error {
	status, err := h.unlock(ctx, wireForm(ours))
	if err == nil && status != http.StatusOK {
		err = fmt.Errorf("the unlock address answered HTTP %d", status)
	}
	if err != nil {
		return abandon(ours, fmt.Errorf("%w: %w", errUnreleased, err))
	}
	return nil
}

// Remove sends the holder's whole record, as the holder itself would. The
// protocol leaves the comparing to the server, and some compare every field.
func (h *httpInspector) Remove(ctx context.Context, id string) error {
	holder, record, err := h.inspect(ctx)
	switch {
	case err != nil:
		return err
	case holder == nil:
		return ErrNotLocked
	case holder.ID != id:
		return ErrReplaced
	}
	// A server that has renamed the fields may not find the ID in its own record, and then
	// free anyone's lock. Send it Terraform's names.
	var fields map[string]json.RawMessage
	if json.Unmarshal(record, &fields) != nil || fields["ID"] == nil {
		record = wireForm(holder)
	}
	status, err := h.unlock(ctx, record)
	if err != nil {
		return err
	}
	after := expectLock(ctx, h, id)
	switch {
	case after == nil:
		return fmt.Errorf("the unlock address answered HTTP %d and the lock is still held", status)
	case status == http.StatusOK:
		return nil
	}
	return after
}

func (h *httpInspector) lock(ctx context.Context, record []byte) (int, []byte, error) {
	method := cmp.Or(h.backend.Setting("lock_method", "TF_HTTP_LOCK_METHOD"), "LOCK")
	return h.send(ctx, method, h.backend.Setting("lock_address", "TF_HTTP_LOCK_ADDRESS"), record)
}

func (h *httpInspector) unlock(ctx context.Context, record []byte) (int, error) {
	method := cmp.Or(h.backend.Setting("unlock_method", "TF_HTTP_UNLOCK_METHOD"), "UNLOCK")
	status, _, err := h.send(ctx, method, h.backend.Setting("unlock_address", "TF_HTTP_UNLOCK_ADDRESS"), record)
	return status, err
}

// wireLock is a [Lock] under Terraform's field names, which servers may match exactly.
type wireLock struct {
	ID        string
	Operation Operation
	Who       string
	Version   string
	Created   time.Time
	Path      string
	Info      string
}

func wireForm(lock *Lock) []byte {
	record, _ := json.Marshal(wireLock(*lock)) // its time is the clock's, or was read from JSON
	return record
}

func (h *httpInspector) send(ctx context.Context, method, address string, body []byte) (int, []byte, error) {
	resp, err := h.request(ctx, method, address, body)
	if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(resp.Body, maxLockRecord+1))
	return resp.StatusCode, reply, err
}

func (h *httpInspector) request(ctx context.Context, method, address string, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, fmt.Errorf("%s request to the http backend: %w", method, httpapi.WithoutURL(err))
	}
	if body != nil {
		sum := md5.Sum(body)
		req.Header.Set("Content-Type", "application/json")
		req.Header.Set("Content-MD5", base64.StdEncoding.EncodeToString(sum[:]))
	}
	for name, value := range h.backend.Map("headers") {
		req.Header.Set(name, value)
	}
	if user := h.backend.Setting("username", "TF_HTTP_USERNAME"); user != "" {
		req.SetBasicAuth(user, h.backend.Setting("password", "TF_HTTP_PASSWORD"))
	}
	resp, err := h.client.Do(req)
	if err != nil {
		return nil, fmt.Errorf("%s request to the http backend: %w", method, httpapi.WithoutURL(err))
	}
	return resp, nil
}

func neverSent(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	failed, ok := errors.AsType[*net.OpError](err)
	return untrusted || ok && failed.Op == "dial"
}

func newUUID() string {
	var b [16]byte
	_, _ = rand.Read(b[:]) // never fails
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}
