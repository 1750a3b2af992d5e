package redisconn

import (
	"slices"
	"strings"
)

// A cause is one reason why the gateway cannot use Redis.
type cause struct {
	// advice says what is wrong, and how to fix it.
	advice string
	// partial is set if some commands still work, so that stored keys and routes can be read.
	partial bool
	// patterns are parts of Redis's errors. Before Redis 7, a script's error does not start with its code.
	patterns []string
}

const aclAdvice = `Allow the user the keys gateway:* and the commands listed under "Protecting routes" in docs/routes.md`

var (
	unreachable  = cause{advice: "Check that it runs at that address, and that the URL starts with rediss if it needs TLS"}
	otherRefusal = cause{advice: "Redis's own log may say more", partial: true}
	refusals     = []cause{
		{patterns: []string{"WRONGPASS ", "NOAUTH ", "ERR AUTH ", "ERR invalid password"},
			advice: "Check the user in --redis, and the password there or in --redis-password-file"},
		{patterns: []string{"DENIED Redis"}, advice: "It is in protected mode. Give it a password"},
		{patterns: []string{"max number of clients"}, advice: "It has too many connections. Raise its maxclients"},
		{patterns: []string{"LOADING "}, advice: "It is loading its data. Wait until it has finished"},
		{patterns: []string{"BUSY "}, advice: "Another client's script blocks it. Wait, or end that script with SCRIPT KILL"},
		{patterns: []string{"MASTERDOWN "}, advice: "It is a replica that has lost its master. Point --redis at the master"},
		{patterns: []string{"CLUSTERDOWN "}, advice: "The cluster has slots without a master. Check CLUSTER INFO and CLUSTER NODES"},
		{patterns: []string{"cluster support disabled"}, advice: "It is not a Redis Cluster. Start the URL with redis://"},
		{patterns: []string{"MOVED ", "SELECT is not allowed in cluster mode"}, partial: true,
			advice: "It is a node of a Redis Cluster. Start the URL with redis+cluster://"},
		{patterns: []string{"READONLY "}, partial: true, advice: "It is a read-only replica. Point --redis at the master"},
		{patterns: []string{"OOM command not allowed"}, partial: true,
			advice: "It is out of memory. Raise its maxmemory, or shorten --idempotency-window"},
		{patterns: []string{"MISCONF "}, partial: true,
			advice: "It cannot save to its disk, and so takes no writes. Check that disk's space and permissions"},
		{patterns: []string{"NOREPLICAS "}, partial: true,
			advice: "It has too few replicas to take writes. Start them, or lower its min-replicas-to-write"},
		{patterns: []string{"NOPERM ", "user executing the script", "ACL failure in script"}, partial: true, advice: aclAdvice},
		{patterns: []string{"unknown command", "Unknown Redis command"}, partial: true,
			advice: "It lacks a command that the gateway needs. Do not rename or disable commands, " +
				"and start the URL with redis+sentinel:// if this is a Sentinel"},
	}
)

// Explain gives a command's error, followed by the advice for it.
func Explain(err error) string {
	return strings.TrimSuffix(err.Error(), ".") + ". " + causeOf(err).advice
}

func causeOf(err error) cause {
	if c, known := refusal(err); known {
		return c
	}
	if IsReply(err) {
		return otherRefusal
	}
	return unreachable
}

// refusal recognises the replies that are about Redis or the user, and not about one command's data.
func refusal(err error) (cause, bool) {
	if !IsReply(err) {
		return cause{}, false
	}
	text := err.Error()
	for _, c := range refusals {
		if slices.ContainsFunc(c.patterns, func(pattern string) bool { return strings.Contains(text, pattern) }) {
			return c, true
		}
	}
	return cause{}, false
}
