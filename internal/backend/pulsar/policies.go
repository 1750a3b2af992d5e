package pulsar

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"mqgateway/internal/backend"
)

const maxAdminBytes, maxAdminRedirects = 4 << 20, 10

// An admin reads the policies of a topic, or of the namespace if that is "", through Pulsar's HTTP interface.
type admin struct {
	client *Client
	http   *http.Client
	topic  string
}

type retention struct {
	Minutes int64 `json:"retentionTimeInMinutes"`
	MB      int64 `json:"retentionSizeInMB"`
}

func (c *Client) checkPolicies(ctx context.Context, topic string) []backend.Finding {
	if c.config.AdminURL == nil {
		const advice = "give --pulsar-admin-url to check"
		return []backend.Finding{
			backend.Skipped.For("retention", advice+" that Pulsar keeps the messages that it has stored"),
			backend.Skipped.For("deduplication", advice+" whether it is on"),
		}
	}
	a := &admin{client: c, topic: topic, http: &http.Client{
		Timeout:   requestTimeout,
		Transport: &http.Transport{TLSClientConfig: c.tls.Config(""), DialContext: c.config.Dial, DisableKeepAlives: true},
		// A broker passes a question about a topic on to its owner, which needs the token too.
		CheckRedirect: func(next *http.Request, before []*http.Request) error {
			if len(before) > maxAdminRedirects || next.URL.Scheme != before[0].URL.Scheme {
				return errors.New("it redirects too often, or to another scheme")
			}
			next.Header = before[0].Header
			return nil
		},
	}}
	return []backend.Finding{a.checkRetention(ctx), a.checkDeduplication(ctx)}
}

func (a *admin) checkRetention(ctx context.Context) backend.Finding {
	const subject = "retention"
	kept, err := policy(ctx, a, "retention", "retention", func(settings map[string]string) (r retention, err error) {
		minutes, minutesErr := strconv.ParseInt(settings["defaultRetentionTimeInMinutes"], 10, 64)
		size, sizeErr := strconv.ParseInt(settings["defaultRetentionSizeInMB"], 10, 64)
		return retention{minutes, size}, errors.Join(minutesErr, sizeErr)
	})
	var subscriptions []string
	if err == nil && a.topic != "" {
		err = a.get(ctx, "persistent/"+a.client.config.Namespace+"/"+a.topic+"/subscriptions", &subscriptions)
	}
	const fix = "create the consumers' subscription before you publish, or set a retention"
	switch {
	case err != nil:
		return backend.Warning.For(subject, "cannot be checked: %v", err)
	case kept.Minutes != 0 && kept.MB != 0:
		return backend.Passed.For(subject, "messages are kept for %s, up to %s", amount(kept.Minutes, "minutes", "ever"), amount(kept.MB, "MB", "any size"))
	case a.topic == "":
		return backend.Warning.For(subject, "there is none, so Pulsar deletes the stored messages of a topic without a subscription; "+fix)
	case len(subscriptions) == 0:
		return backend.Warning.For(subject, "the topic has no subscription and no retention, so Pulsar deletes its stored messages unread; "+fix)
	default:
		return backend.Passed.For(subject, "there is none, but messages are kept until the topic's %d subscriptions have them", len(subscriptions))
	}
}

func amount(n int64, unit, unlimited string) string {
	if n < 0 {
		return unlimited
	}
	return fmt.Sprint(n, " ", unit)
}

func (a *admin) checkDeduplication(ctx context.Context) backend.Finding {
	const subject = "deduplication"
	switch on, err := policy(ctx, a, "deduplicationEnabled", "deduplication", func(settings map[string]string) (bool, error) {
		return strconv.ParseBool(settings["brokerDeduplicationEnabled"])
	}); {
	case err != nil:
		return backend.Warning.For(subject, "cannot be checked: %v", err)
	case on:
		return backend.Passed.For(subject, "on, so the gateway settles a lost receipt by itself")
	default:
		return backend.Passed.For(subject, "off, so a lost receipt is outcome_unknown; `pulsar-admin namespaces set-deduplication --enable` lets the gateway settle it")
	}
}

// policy returns the one that applies: the topic's, the namespace's, or else the brokers' default.
func policy[T any](ctx context.Context, a *admin, ofTopic, ofNamespace string, byDefault func(map[string]string) (T, error)) (value T, err error) {
	var set *T
	if a.topic != "" {
		err = a.get(ctx, "persistent/"+a.client.config.Namespace+"/"+a.topic+"/"+ofTopic+"?applied=true", &set)
	}
	if set == nil && (err == nil || errors.Is(err, errNoTopicPolicies)) {
		err = a.get(ctx, "namespaces/"+a.client.config.Namespace+"/"+ofNamespace, &set)
	}
	switch {
	case err != nil:
		return value, err
	case set != nil:
		return *set, nil
	}
	var settings map[string]string
	if err := a.get(ctx, "brokers/configuration/runtime", &settings); err != nil {
		return value, err
	}
	return byDefault(settings)
}

var errNoTopicPolicies = errors.New("the brokers have topicLevelPoliciesEnabled off")

// get leaves value alone if the reply has no content.
func (a *admin) get(ctx context.Context, path string, value any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, a.client.config.AdminURL.JoinPath("admin/v2").String()+"/"+path, nil)
	if err != nil {
		return err
	}
	if token := a.client.presentToken(); token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := a.http.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok { // The URL may hold a password.
		return fmt.Errorf("--pulsar-admin-url: %w", failed.Err)
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, maxAdminBytes))
	switch status := response.StatusCode; {
	case err != nil:
		return fmt.Errorf("--pulsar-admin-url: %w", err)
	case status == http.StatusMethodNotAllowed:
		return errNoTopicPolicies
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fmt.Errorf("the role may not read %s; run doctor with an administrator's token", path)
	case status != http.StatusOK && status != http.StatusNoContent:
		return fmt.Errorf("%s gives the status %d, %.200q", path, status, text)
	case len(text) > 0 && json.Unmarshal(text, value) != nil:
		return fmt.Errorf("%s gives %.80q; --pulsar-admin-url must be a broker's or a proxy's HTTP port, usually 8080", path, text)
	}
	return nil
}
