package config

import "strings"

const (
	fileFlag       = "config"
	fileVariable   = "GATEWAY_CONFIG"
	variablePrefix = "GATEWAY_"
)

// A Flag describes one flag of the command line. A switch has no Placeholder.
type Flag struct{ Name, Group, Placeholder, Help string }

// Flags returns the flags that hold a command's settings.
func Flags(command Command) (flags []Flag) {
	if command != 0 {
		flags = []Flag{{fileFlag, "", "FILE", "A YAML file of settings. A flag overrides a variable, which overrides the file: " +
			"--max-pending, GATEWAY_MAX_PENDING, max-pending."}}
	}
	for _, s := range new(Config).definitions() {
		help := strings.ReplaceAll(s.description(), "`", "")
		if s.byDefault != "" {
			help += " Default: " + s.byDefault + "."
		}
		if s.alias != "" {
			help += " Also read from " + s.alias + "."
		}
		if s.appliesTo(command) {
			flags = append(flags, Flag{s.name, s.group, s.value.placeholder, help})
		}
	}
	return flags
}
