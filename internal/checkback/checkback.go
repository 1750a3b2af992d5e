// Package checkback asks the application, over HTTP, what became of a transaction.
package checkback

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"mqgateway/internal/body"
	"mqgateway/internal/transaction"
)

const (
	timeout        = 5 * time.Second
	maxAnswerBytes = 64 << 10
)

// A Client is safe for concurrent use.
type Client struct {
	url  string
	http *http.Client
}

// New takes the application's route. A user and password in it are sent as Basic authentication.
func New(route *url.URL) *Client {
	return &Client{url: route.String(), http: &http.Client{
		// It uses no proxy, since the application is beside the gateway. An idle connection is
		// closed before most servers would close it, because a POST that meets that is not repeated.
		Transport:     &http.Transport{IdleConnTimeout: time.Second, MaxIdleConnsPerHost: 16, MaxResponseHeaderBytes: maxAnswerBytes},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       timeout,
	}}
}

// Close ends the idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Ask returns an error for anything but a clear answer. It never quotes the URL, which may hold a secret.
func (c *Client) Ask(ctx context.Context, question transaction.Question) (transaction.Decision, error) {
	decision, err := c.ask(ctx, question)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	if err != nil {
		return transaction.Unknown, fmt.Errorf("--transaction-check-url: %w", err)
	}
	return decision, nil
}

func (c *Client) ask(ctx context.Context, question transaction.Question) (transaction.Decision, error) {
	const wanted = `answer 200 with {"decision":"commit"}, "rollback" or "unknown"`
	text, err := json.Marshal(question)
	if err != nil {
		return "", err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(text))
	if err != nil {
		return "", err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if text, err = io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes)); err != nil {
		return "", fmt.Errorf("reading the answer: %w", err)
	}
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("the status is %d; %s", response.StatusCode, wanted)
	}
	var answer struct{ Decision string }
	err = json.Unmarshal(body.TrimBOM(text), &answer)
	decision := transaction.Decision(strings.ToLower(strings.TrimSpace(answer.Decision)))
	if err != nil || decision != transaction.Commit && decision != transaction.Rollback && decision != transaction.Unknown {
		return "", fmt.Errorf("the answer is %.80q; %s", text, wanted)
	}
	return decision, nil
}
