package adapter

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

// A StatusError is an answer outside 2xx. Its body is left out of its text,
// because servers echo what they were sent.
type StatusError struct {
	Code int
	Body []byte
}

func (e *StatusError) Error() string {
	text := fmt.Sprintf("HTTP %d %s", e.Code, http.StatusText(e.Code))
	if e.Code == http.StatusUnauthorized || e.Code == http.StatusForbidden {
		text += "; check the credentials and their permissions"
	}
	return text
}

// Status returns the code of the [StatusError] in err, or 0.
func Status(err error) int {
	if status, ok := errors.AsType[*StatusError](err); ok {
		return status.Code
	}
	return 0
}

// Send makes a request and returns the body of a successful answer.
func Send(ctx context.Context, client *http.Client, method, address string, header http.Header, body []byte) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, withoutURL(err)
	}
	maps.Copy(req.Header, header)
	resp, err := client.Do(req)
	if err != nil {
		return nil, withoutURL(err)
	}
	if resp.StatusCode/100 != 2 {
		defer resp.Body.Close()
		reply, _ := io.ReadAll(io.LimitReader(resp.Body, maxReply)) // the status is the news
		return nil, &StatusError{Code: resp.StatusCode, Body: reply}
	}
	return resp.Body, nil
}

// GetJSON decodes the answer to a GET into reply.
func GetJSON[T any](ctx context.Context, client *http.Client, address string, reply *T) error {
	body, err := Send(ctx, client, http.MethodGet, address, nil, nil)
	if err != nil {
		return err
	}
	defer body.Close()
	if err := json.NewDecoder(io.LimitReader(body, maxReply)).Decode(reply); err != nil {
		return fmt.Errorf("the answer is not the expected JSON; check the server's address: %w", err)
	}
	return nil
}

// withoutURL drops the address from an error, since it may hold a token.
func withoutURL(err error) error {
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return urlErr.Err
	}
	return err
}
