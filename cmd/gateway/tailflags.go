package main

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"mqgateway/internal/config"
	"mqgateway/internal/inspect"
	"mqgateway/internal/text"
)

const defaultLast, maxLast = 10, 1_000_000

// tailFlags say which messages tail prints.
type tailFlags struct {
	fromStart, follow bool
	last              *int
	since             time.Time
	key, tag          string
}

func (f *tailFlags) flags() []cliFlag {
	return []cliFlag{
		{config.Flag{Name: "last", Placeholder: "COUNT", Help: "Start this many messages before each partition's end. Default: 10."}, "n", f.setLast},
		{config.Flag{Name: "since", Placeholder: "TIME", Help: "Start this long ago, such as 10m, or at this time, such as 2030-01-31T09:00:00Z."}, "", f.setSince},
		boolFlag("from-start", "", "Start at each partition's oldest message.", &f.fromStart),
		boolFlag("follow", "f", "Keep printing new messages until interrupted.", &f.follow),
		textFlag(config.Flag{Name: "key", Placeholder: "KEY", Help: "Of those messages, print only the ones with this key."}, func(key string) { f.key = key }),
		textFlag(config.Flag{Name: "tag", Placeholder: "TAG", Help: "Of those messages, print only the ones with this tag."}, func(tag string) { f.tag = tag }),
	}
}

func (f *tailFlags) setLast(typed string) error {
	count, err := strconv.Atoi(strings.TrimSpace(typed))
	if f.last = &count; err != nil || count < 0 || count > maxLast {
		return errors.New("must be a whole number from 0 to 1000000")
	}
	return nil
}

func (f *tailFlags) setSince(typed string) error {
	typed = strings.TrimSpace(typed)
	if ago, err := text.ParseDuration(strings.ToLower(typed)); err == nil && ago >= 0 {
		f.since = time.Now().Add(-ago)
		return nil
	}
	var ok bool
	if f.since, ok = text.ParseTime(typed); !ok {
		return errors.New("must be a duration such as 10m, or a time with its zone, such as 2030-01-31T09:00:00Z")
	}
	return nil
}

func (f *tailFlags) validate() error {
	if hasSince := !f.since.IsZero(); f.last != nil && (hasSince || f.fromStart) || hasSince && f.fromStart {
		return errors.New("give only one of -n, --since and --from-start")
	}
	return nil
}

func (f *tailFlags) options() inspect.Options {
	o := inspect.Options{FromStart: f.fromStart, Last: defaultLast, Since: f.since, Follow: f.follow, Key: f.key, Tag: f.tag}
	if f.last != nil {
		o.Last = *f.last
	}
	return o
}
