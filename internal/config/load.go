package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"mqgateway/internal/text"
)

// A rank is the precedence of a source.
type rank int

const (
	fromDefault rank = iota
	fromFile
	fromVariable
	fromFlag
)

// An input is one setting's text, and where it came from.
type input struct {
	text   string
	origin string
	rank   rank
}

// inputs are keyed by the setting's name.
type inputs map[string]input

func (in inputs) describe(name string) string {
	return fmt.Sprintf("%s is %q (%s)", name, in[name].text, in[name].origin)
}

// Checks are a broker's own rules for the values of settings, by the setting's name.
// Their errors complete the sentence "it …".
type Checks map[string]func(value string) error

// Load combines the flags, the environment (as os.Environ returns it) and the YAML file.
// Its error has a line for each wrong setting, with its origin and what is allowed.
func Load(command Command, flags map[string][]string, environ []string, checksOf func(Broker) Checks) (*Config, error) {
	config, file, variables := &Config{named: map[string]*Topic{}}, &settingsFile{}, parseEnviron(environ)
	settings := config.definitions()
	filePath := variables[fileVariable]
	if given := flags[fileFlag]; len(given) > 1 {
		return nil, errors.New("--config is given more than once; it takes one file")
	} else if len(given) == 1 {
		filePath = given[0]
	}
	if filePath != "" {
		var err error
		if file, err = readFile(filePath, settings); err != nil {
			return nil, err
		}
	}

	chosen := inputs{}
	for _, s := range settings {
		if s.appliesTo(command) {
			chosen[s.name] = s.choose(flags[s.name], variables, file.general)
		}
	}
	config.Warnings = unknownVariables(variables, settings)
	config.File, config.written = filePath, &written{file.text, chosen, file.topics, filePath != "" && len(file.general)+len(file.topics) == 0}
	if config.written.emptyFile {
		config.Warnings = append(config.Warnings, fmt.Sprintf("the settings file %s sets nothing; check that it was written in full", filePath))
	}
	if err := config.chooseBroker(chosen, variables); err != nil {
		return nil, err
	}
	checks := checksOf(config.Broker)
	if err := config.apply(chosen, checks); err != nil {
		return nil, err
	}
	if command == Probe {
		config.Probe = config.OpsListen
		if config.OpsListen.Off() || chosen["listen"].rank > chosen["ops-listen"].rank {
			config.Probe = config.Listen
		}
		return config, nil
	}
	if command == SpoolFiles {
		return config, config.NeedSpool()
	}
	if err := config.check(command, chosen, variables); err != nil {
		return nil, err
	}
	for _, override := range file.topics {
		if err := config.addTopic(command, chosen, override, checks); err != nil {
			return nil, err
		}
	}
	return config, nil
}

// NeedSpool is the check of a command that works on a spool.
func (c *Config) NeedSpool() error {
	if c.SpoolDir == "" {
		return errors.New("no spool is set; give the gateway's --spool-dir DIR, GATEWAY_SPOOL_DIR or --config FILE")
	}
	return nil
}

// parseEnviron leaves out empty variables, because templates often turn an unset value into an empty one.
func parseEnviron(environ []string) map[string]string {
	variables := map[string]string{}
	for _, entry := range environ {
		name, text, _ := strings.Cut(entry, "=")
		if text = strings.TrimSpace(text); text != "" {
			variables[name] = text
		}
	}
	return variables
}

func (s *setting) choose(flagTexts []string, variables map[string]string, file inputs) input {
	if len(flagTexts) > 0 {
		if !s.list {
			flagTexts = flagTexts[len(flagTexts)-1:]
		}
		return input{strings.TrimSpace(strings.Join(flagTexts, ",")), "from the flag --" + s.name, fromFlag}
	}
	for _, name := range []string{s.variable(), s.alias} {
		if text, ok := variables[name]; ok && name != "" {
			return input{text, "from the variable " + name, fromVariable}
		}
	}
	if in, ok := file[s.name]; ok {
		return in
	}
	return input{s.byDefault, "the default", fromDefault}
}

func (c *Config) apply(chosen inputs, checks Checks) error {
	var problems []error
	for _, s := range c.definitions() {
		in, ok := chosen[s.name]
		if !ok || in.text == "" && s.byDefault == "" {
			continue
		}
		err := errors.New("must have a value")
		if in.text != "" {
			err = s.value.set(in.text)
			if check := checks[s.name]; check != nil {
				err = cmp.Or(check(in.text), err)
			}
		}
		switch {
		case err == nil:
		case s.secret:
			problems = append(problems, fmt.Errorf("%s (%s) %w", s.name, in.origin, err))
		default:
			problems = append(problems, fmt.Errorf("%s; it %w", chosen.describe(s.name), err))
		}
	}
	return errors.Join(problems...)
}

// check finds the problems that involve several settings.
func (c *Config) check(command Command, chosen inputs, variables map[string]string) error {
	var problems []error
	if command != Dev {
		problems = append(problems, c.resolveKeys(chosen, variables), c.resolveBrokerTLS(chosen))
	}
	if c.Broker == Pulsar {
		problems = append(problems, c.resolvePulsarTLS(chosen))
	} else if command != Dev && len(c.NameServers) == 0 {
		problems = append(problems, errors.New("no NameServer is set; give --nameserver HOST:9876, GATEWAY_NAMESERVER or NAMESRV_ADDR, or else --pulsar pulsar://HOST:6650. "+
			"To try the gateway without a cluster, run `gateway dev`, which prints the address of its own"))
	}
	if command == Read {
		return errors.Join(problems...)
	}
	problems = append(problems, c.checkCallers(chosen), c.checkTopic(command, chosen), c.checkTransactions(command, chosen))
	switch origin := chosen["redis-password-file"].origin; {
	case c.RedisPasswordFile == "":
	case c.Redis == nil:
		problems = append(problems, fmt.Errorf("redis-password-file is set (%s) but redis is not; add --redis URL", origin))
	case c.Redis.HasPassword():
		problems = append(problems, fmt.Errorf("redis-password-file is set (%s) and the redis URL (%s) has a password too; "+
			"keep one", origin, chosen["redis"].origin))
	}
	return errors.Join(problems...)
}

func (c *Config) checkTopic(command Command, chosen inputs) error {
	if command == Read { // It sends nothing.
		return nil
	}
	if c.defaults.Ack == "spooled" && c.SpoolDir == "" && command != Dev {
		return fmt.Errorf("%s, but there is no spool; add --spool-dir DIR", chosen.describe("ack"))
	}
	producer := &c.defaults.Producer
	if producer.Linger >= producer.SendTimeout {
		return fmt.Errorf("%s and %s; linger must be shorter", chosen.describe("linger"), chosen.describe("send-timeout"))
	}
	if int64(producer.MaxMessageBytes) > c.MaxPendingBytes && chosen["max-message-bytes"].rank != fromDefault {
		return fmt.Errorf("%s and %s; a message must fit within the pending bytes",
			chosen.describe("max-message-bytes"), chosen.describe("max-pending-bytes"))
	}
	return errors.Join(producer.Validate(), c.defaults.Requests.check(chosen))
}

func (c *Config) addTopic(command Command, general inputs, override topicOverride, checks Checks) error {
	if !text.IsTopicPattern(override.glob, c.DottedTopics) {
		return fmt.Errorf("%q (%s) "+noPattern, override.glob, override.origin)
	}
	scratch := &Config{defaults: c.defaults, MaxPendingBytes: c.MaxPendingBytes, SpoolDir: c.SpoolDir}
	if err := scratch.apply(override.inputs, checks); err != nil {
		return err
	}
	merged := maps.Clone(general)
	maps.Copy(merged, override.inputs)
	if err := scratch.checkTopic(command, merged); err != nil {
		return err
	}
	topic := scratch.defaults
	if _, own := override.inputs["array-at"]; own && topic.Requests.ArrayAt != "" && topic.Requests.Format != "array" {
		c.Warnings = append(c.Warnings, merged.describe("array-at")+", which applies only to requests with format=array; add the setting format: array")
	}
	if _, own := override.inputs["invalid-topic"]; own && topic.Requests.InvalidTopic == override.glob {
		return fmt.Errorf("%s, which is the topic itself; name another", merged.describe("invalid-topic"))
	}
	if !strings.ContainsAny(override.glob, "*?[") {
		c.named[override.glob] = &topic
		return nil
	}
	for _, earlier := range c.patterns {
		if covers(earlier.glob, override.glob) {
			return fmt.Errorf("the topic pattern %q (%s) can never apply, because %q comes first; put the narrower one first",
				override.glob, override.origin, earlier.glob)
		}
	}
	c.patterns = append(c.patterns, topicPattern{override.glob, &topic})
	return nil
}

// covers reports whether wide is certain to match every name that narrow does.
func covers(wide, narrow string) bool {
	matched, _ := path.Match(wide, narrow)
	return matched && (wide == "*" || !strings.ContainsAny(wide, "?[") && !strings.Contains(narrow, "["))
}

// serviceLink matches what Kubernetes injects for any Service whose name starts with "gateway".
var serviceLink = regexp.MustCompile(`_(SERVICE_HOST|PORT)($|_)`)

// unknownVariables only warns, because other software shares the environment and may use the prefix.
func unknownVariables(variables map[string]string, settings []*setting) (warnings []string) {
	known := []string{"ACCESS_KEY", "SECRET_KEY", "CONFIG"}
	for _, s := range settings {
		known = append(known, strings.TrimPrefix(s.variable(), variablePrefix))
	}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if rest, ours := strings.CutPrefix(name, variablePrefix); ours && !slices.Contains(known, rest) && !serviceLink.MatchString(name) {
			warnings = append(warnings, fmt.Sprintf("the variable %s is not a setting and is ignored; %s", name, suggest(variablePrefix, rest, known)))
		}
	}
	return warnings
}

// suggest compares names without their prefix, which would make all variables look alike.
func suggest(prefix, name string, known []string) string {
	if nearest, ok := text.Nearest(name, known); ok {
		return "did you mean " + prefix + nearest + "?"
	}
	return "`gateway serve --help` lists the settings"
}
