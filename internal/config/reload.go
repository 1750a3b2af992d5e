package config

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"

	"mqgateway/producerpool"
)

// written is the text that a Config was made of.
type written struct {
	file      string
	general   inputs
	topics    []topicOverride
	emptyFile bool
}

// text is the setting that applies to a topic's name or pattern. "" stands for the general one.
func (w *written) text(glob, setting string) string {
	at := slices.IndexFunc(w.topics, func(o topicOverride) bool { return o.glob == glob })
	if at < 0 && glob != "" {
		at = slices.IndexFunc(w.topics, func(o topicOverride) bool {
			matched, _ := path.Match(o.glob, glob)
			return matched
		})
	}
	if at < 0 {
		return w.general[setting].text
	}
	return cmp.Or(w.topics[at].inputs[setting].text, w.general[setting].text)
}

// FileText is what the settings file held when it was parsed.
func (c *Config) FileText() string { return c.written.file }

// Topics returns the general settings and those of each entry.
func (c *Config) Topics() []*Topic {
	all := []*Topic{&c.defaults}
	for _, topic := range c.named {
		all = append(all, topic)
	}
	for _, pattern := range c.patterns {
		all = append(all, pattern.topic)
	}
	return all
}

// CheckReload fails if a process that has started with c cannot take the live settings of next.
// Otherwise it names the other settings that differ, which take a restart.
func (c *Config) CheckReload(next *Config) (needRestart []string, err error) {
	if next.written.emptyFile && !c.written.emptyFile {
		return nil, fmt.Errorf("the settings file %s sets nothing; check that it was written in full", next.File)
	}
	for _, topic := range next.Topics() {
		if topic.Ack == "spooled" && c.SpoolDir == "" {
			return nil, errors.New("ack is spooled, but this process has no spool; restart it with spool-dir")
		}
		if int64(topic.Producer.MaxMessageBytes) > c.MaxPendingBytes && next.MaxPendingBytes != c.MaxPendingBytes {
			return nil, errors.New("max-message-bytes is above the max-pending-bytes that this process has; restart it")
		}
	}
	entries := slices.Concat([]topicOverride{{}}, c.written.topics, next.written.topics)
	for _, s := range c.definitions() {
		if !s.live && slices.ContainsFunc(entries, func(o topicOverride) bool { return c.written.text(o.glob, s.name) != next.written.text(o.glob, s.name) }) {
			needRestart = append(needRestart, s.name)
		}
	}
	return needRestart, nil
}

// Producer returns a topic's settings as the process started with them, but for those that are live in present.
func (c *Config) Producer(name string, present *Config) *producerpool.TopicConfig {
	if present == c {
		return &c.Topic(name).Producer
	}
	p, live := c.Topic(name).Producer, &present.Topic(name).Producer
	p.SendTimeout, p.WhenDown, p.OnUnknown = live.SendTimeout, live.WhenDown, live.OnUnknown
	p.MaxMessageBytes, p.MaxPending, p.MaxPendingAcrossPartitions = live.MaxMessageBytes, live.MaxPending, live.MaxPendingAcrossPartitions
	p.Linger = min(p.Linger, p.SendTimeout/2) // No message lingers longer anyway.
	return &p
}
