package main

import (
	"fmt"
	"strings"

	"github.com/spf13/pflag"
)

const helpWidth = 80

// helpText lists the command's flags by group, or the commands if none was given.
func (l *commandLine) helpText() string {
	if l.name == "" {
		help := "Usage: gateway COMMAND [flags]\n\nAn HTTP producer gateway for Apache RocketMQ and Apache Pulsar.\n\nCommands:\n"
		for _, c := range commands() {
			help += fmt.Sprintf("  %-18s%s\n", c.name+" "+c.argument, c.summary)
		}
		return help + "\n`gateway help COMMAND`, or `gateway COMMAND --help`, lists a command's flags."
	}
	help := fmt.Sprintf("Usage: gateway %s [flags]\n\n%s\n\nFlags", strings.TrimSpace(l.name+" "+l.argument), l.summary)
	for flags := l.flags(); len(flags) > 0; {
		group, set := flags[0].Group, &pflag.FlagSet{}
		for ; len(flags) > 0 && flags[0].Group == group; flags = flags[1:] {
			set.VarP(flags[0], flags[0].Name, flags[0].short, flags[0].Help)
		}
		help += group + "\n" + set.FlagUsagesWrapped(helpWidth) + "\n"
	}
	return strings.TrimSpace(help)
}
