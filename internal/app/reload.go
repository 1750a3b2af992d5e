package app

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"
	"time"

	"mqgateway/handlers"
	"mqgateway/internal/config"
	"mqgateway/internal/wait"
	"mqgateway/internal/watchfile"
)

const reloadEvery = time.Second

// liveSettings are the newest good settings. Only those that need no restart may be read from them.
type liveSettings struct {
	*config.Config
	// defaults has no entry for a topic that sets none.
	defaults map[*config.Topic]*handlers.Defaults
}

func newLiveSettings(settings *config.Config) (*liveSettings, error) {
	live := &liveSettings{settings, map[*config.Topic]*handlers.Defaults{}}
	made := map[config.Requests]*handlers.Defaults{}
	for _, topic := range settings.Topics() {
		if topic.Requests == (config.Requests{}) {
			continue
		}
		if made[topic.Requests] == nil {
			made[topic.Requests] = new(handlers.Defaults)
			for option, value := range topic.Requests.All {
				if value == "" {
					continue
				}
				if err := made[topic.Requests].Set(option, value); err != nil {
					return nil, fmt.Errorf("%s: %w", settingOf(option), err)
				}
			}
		}
		live.defaults[topic] = made[topic.Requests]
	}
	return live, nil
}

func settingOf(option string) string { return strings.ReplaceAll(option, "_", "-") }

func (l *liveSettings) defaultsOf(topic string) *handlers.Defaults {
	if len(l.defaults) == 0 {
		return nil
	}
	return l.defaults[l.Topic(topic)]
}

// requestChecks lets a wrong default stop the start with its origin, as any other setting does.
func requestChecks(validateTopic func(string) error) config.Checks {
	checks := config.Checks{}
	for option := range (config.Requests{}).All {
		checks[settingOf(option)] = func(value string) (err error) {
			switch {
			case strings.EqualFold(value, "none"), option == "format", strings.HasPrefix(option, "on_"): // config knows their words.
			case option == "invalid_topic":
				err = validateTopic(value)
			default:
				err = new(handlers.Defaults).Set(option, value)
			}
			if err != nil {
				return fmt.Errorf("cannot be used: %w", err)
			}
			return nil
		}
	}
	return checks
}

// filesOf returns the contents of the settings file and the schemas, or the errors of reading them.
func filesOf(settings *config.Config) map[string]string {
	files := map[string]string{}
	read := func(path string) {
		if _, known := files[path]; known || path == "" {
			return
		}
		if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
			return // A pipe can be read only once.
		}
		text, err := watchfile.Read(path)
		if files[path] = text; err != nil {
			files[path] = err.Error()
		}
	}
	read(settings.File)
	for _, topic := range settings.Topics() {
		read(topic.Requests.SchemaFile)
	}
	return files
}

// followSettings compares contents, so it notices when Kubernetes swaps a symbolic link. applied is what the files held at the start.
func (g *gateway) followSettings(ctx context.Context, applied map[string]string) {
	if g.Settings.File != "" {
		applied[g.Settings.File] = g.Settings.FileText() // It may have changed since it was parsed.
	}
	seen, fault := applied, ""
	for wait.For(ctx, reloadEvery) == nil {
		files := filesOf(g.live.Load().Config)
		// A file that is still changing may be half written. After a fault, its cause may be in a file that is not known yet.
		if settled := maps.Equal(files, seen); !settled || fault == "" && maps.Equal(files, applied) {
			seen = files
			continue
		}
		if err := g.reload(); err != nil {
			if err.Error() != fault {
				g.Logger.Warn("the changed settings are unusable; keeping the last good ones", "error", err)
			}
			fault = err.Error()
			continue
		}
		applied, fault = filesOf(g.live.Load().Config), ""
		for path := range applied {
			if text, known := files[path]; known {
				applied[path] = text // It may have changed again.
			}
		}
	}
}

func (g *gateway) reload() error {
	next, err := g.Reload()
	if err != nil {
		return err
	}
	needRestart, checkErr := g.Settings.CheckReload(next)
	live, err := newLiveSettings(next)
	if err := errors.Join(checkErr, err); err != nil {
		return err
	}
	g.live.Store(live)
	g.pool.Reconfigure()
	g.Logger.Info("the changed settings are in force")
	for _, warning := range next.Warnings {
		g.Logger.Warn(warning)
	}
	if len(needRestart) > 0 {
		g.Logger.Warn("some changed settings need a restart", "settings", strings.Join(needRestart, ", "))
	}
	return nil
}
