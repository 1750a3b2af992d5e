package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"mqgateway/internal/config"
	"mqgateway/internal/text"
)

// A cliFlag is a pflag.Value with its description. One without a Placeholder is true when given alone.
type cliFlag struct {
	config.Flag
	short string
	set   func(string) error
}

func (f cliFlag) Set(value string) error { return f.set(value) }
func (f cliFlag) String() string         { return "" }
func (f cliFlag) Type() string           { return f.Placeholder }

func textFlag(description config.Flag, set func(string)) cliFlag {
	return cliFlag{Flag: description, set: func(value string) error { set(value); return nil }}
}

func boolFlag(name, short, help string, target *bool) cliFlag {
	return cliFlag{config.Flag{Name: name, Help: help}, short, func(value string) (err error) {
		*target, err = config.ParseSwitch(value)
		return err
	}}
}

func isFlag(arg string) bool { return len(arg) > 1 && arg[0] == '-' }

// parse reads a command line. Only --help and -- may come before the command.
func parse(args []string) (*commandLine, error) {
	if len(args) > 0 && args[0] == "help" {
		args = append([]string{"--help"}, args[1:]...)
	} else if len(args) > 0 && args[0] == "--version" {
		args = append([]string{"version"}, args[1:]...)
	}
	line := &commandLine{values: map[string][]string{}}
	at := slices.IndexFunc(args, func(arg string) bool { return !isFlag(arg) })
	if at < 0 {
		return line, line.parseFlags(args)
	}
	if err := line.parseFlags(args[:at]); err != nil {
		return nil, err
	}
	name, rest := args[at], args[at+1:]
	switch {
	case name != "spool":
	case len(rest) > 0 && !isFlag(rest[0]):
		name, rest = name+" "+rest[0], rest[1:]
	case line.parseFlags(rest) == nil && line.help:
		return line, nil
	default:
		return nil, errors.New("the word after spool must be list, dead, drain or drop")
	}
	var names []string
	for _, line.command = range commands() {
		if line.name == name {
			if slices.Contains(args[:at], "--") {
				rest = append([]string{"--"}, rest...)
			}
			return line, line.parseFlags(rest)
		}
		names = append(names, line.name)
	}
	return nil, fmt.Errorf("unknown command %s%s", name, didYouMean(name, names))
}

func (l *commandLine) parseFlags(args []string) error {
	flags, set := l.flags(), pflag.NewFlagSet(l.name, pflag.ContinueOnError)
	for _, f := range flags {
		if added := set.VarPF(f, f.Name, f.short, ""); f.Placeholder == "" {
			added.NoOptDefVal = "true"
		}
	}
	args, err := attachValues(flags, args)
	if err == nil {
		err = set.Parse(args)
	}
	l.help, args = l.help || set.Changed("help"), set.Args()
	if l.argument != "" && len(args) > 0 {
		l.topic, args = args[0], args[1:]
	}
	if err == nil && len(args) > 0 {
		return fmt.Errorf("unexpected argument %s", args[0])
	}
	return err
}

// attachValues rewrites `--flag value` as `--flag=value`, by two rules that pflag lacks. A setting that is
// a switch takes the next word if that is true or false in any spelling: `--auto-create no`. And no flag
// takes the next flag as its value, so `--tokens-file --strict` is an error.
func attachValues(flags []cliFlag, args []string) (attached []string, err error) {
	var names []string
	shorts := ""
	for _, f := range flags {
		names, shorts = append(names, "--"+f.Name), shorts+f.short
	}
	for ; len(args) > 0 && args[0] != "--"; args = args[1:] {
		arg, next := args[0], "--"
		if len(args) > 1 {
			next = args[1]
		}
		name, _, hasValue := strings.Cut(arg, "=")
		_, notSwitch := config.ParseSwitch(next)
		switch i := slices.Index(names, name); {
		case i < 0 && isFlag(arg) && strings.Trim(strings.TrimRight(name[1:], "0123456789"), shorts) != "": // The digits are those of -n5.
			return nil, fmt.Errorf("unknown flag %s%s", name, didYouMean(name, names))
		case i < 0 || hasValue:
		case flags[i].Placeholder != "" && isFlag(next):
			return nil, fmt.Errorf("%s needs a value; write %[1]s=%s if the value starts with a dash", name, flags[i].Placeholder)
		case flags[i].Placeholder != "" || flags[i].Group != "" && notSwitch == nil: // Only settings have a group.
			arg, args = arg+"="+next, args[1:]
		}
		attached = append(attached, arg)
	}
	return append(attached, args...), nil
}

// didYouMean suggests the known names that start with name, or else the nearest one.
func didYouMean(name string, known []string) string {
	meant := slices.DeleteFunc(slices.Clone(known), func(candidate string) bool { return !strings.HasPrefix(candidate, name) })
	if len(meant) > 0 {
		return "; did you mean " + strings.Join(meant, " or ") + "?"
	}
	if nearest, ok := text.Nearest(name, known); ok {
		return "; did you mean " + nearest + "?"
	}
	return ""
}
