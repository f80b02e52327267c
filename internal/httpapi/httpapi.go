// Package httpapi makes requests to HTTP APIs. A URL can hold a token, and
// servers echo what they were sent, so its errors repeat neither URL nor body.
package httpapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
)

// MaxReply bounds every answer but a state or a record.
const MaxReply = 8 << 20

// A StatusError is an answer outside 2xx.
type StatusError struct {
	Status int
	// Code is the service's own word for the error, if it gave one.
	Code string
	Body []byte
}

func (e *StatusError) Error() string {
	text := fmt.Sprintf("HTTP %d %s", e.Status, http.StatusText(e.Status))
	if e.Code != "" {
		text += fmt.Sprintf(" (%.64q)", e.Code)
	}
	if e.Status == http.StatusUnauthorized || e.Status == http.StatusForbidden {
		text += "; check the credentials and their permissions"
	}
	return text
}

// HTTPStatusCode has the name that the AWS SDK's errors use, so that one check serves both.
func (e *StatusError) HTTPStatusCode() int { return e.Status }

// Status returns the HTTP status in err, or 0 if the server gave none.
func Status(err error) int {
	var answer interface{ HTTPStatusCode() int }
	if errors.As(err, &answer) {
		return answer.HTTPStatusCode()
	}
	return 0
}

// Send makes a request. The caller closes the body of a successful answer, and any other is a [*StatusError].
func Send(ctx context.Context, client *http.Client, method, address string, header http.Header, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, WithoutURL(err)
	}
	maps.Copy(req.Header, header)
	resp, err := client.Do(req)
	if err != nil {
		return nil, WithoutURL(err)
	}
	if resp.StatusCode/100 != 2 {
		defer resp.Body.Close()
		reply, _ := io.ReadAll(io.LimitReader(resp.Body, MaxReply)) // the status is enough
		return nil, &StatusError{Status: resp.StatusCode, Body: reply}
	}
	return resp, nil
}

// GetJSON decodes the answer to a GET into reply.
func GetJSON[T any](ctx context.Context, client *http.Client, address string, reply *T) error {
	resp, err := Send(ctx, client, http.MethodGet, address, nil, nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if err := json.NewDecoder(io.LimitReader(resp.Body, MaxReply)).Decode(reply); err != nil {
		return fmt.Errorf("the answer is not the expected JSON; check the server's address: %w", err)
	}
	return nil
}

// WithoutURL drops the address from an error of an [http.Client].
func WithoutURL(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	return err
}
