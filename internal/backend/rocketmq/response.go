package rocketmq

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"mqgateway/internal/backend/rocketmq/wire"
)

// A response is a server's reply, with the secrets of its request, which its remark may echo.
type response struct {
	*wire.Frame
	keys      keyPair
	signature string
}

// quotableRemark hides the access key too, because it holds the secret if the two files were swapped.
func (r response) quotableRemark() string {
	if r.signature == "" {
		return r.Remark
	}
	// The longest goes first, in case one holds another.
	hidden := []string{r.keys.access, r.keys.secret, r.signature}
	slices.SortFunc(hidden, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	return strings.NewReplacer(hidden[0], "***", hidden[1], "***", hidden[2], "***").Replace(r.Remark)
}

// denialRemark matches the denials that come with code 1: those of ACL 1.0, and a Proxy's under ACL 2.0.
var denialRemark = regexp.MustCompile(`AclException|^(check signature failed|username cannot be null|User:\S+ (is not found|not found|is disabled|has no permission to access))`)

func isDenial(reply response) bool {
	return reply.Code == wire.ReplyNoPermission || reply.Code == wire.ReplySystemError && denialRemark.MatchString(reply.Remark)
}

// lacksRight tells a known user who may not do a thing from one whose keys were refused.
func lacksRight(reply response) bool {
	return slices.ContainsFunc([]string{"No default permission for", "No permission for", "has no permission to access"},
		func(remark string) bool { return strings.Contains(reply.Remark, remark) })
}

// denialHint says what to do about a denial of a request that needs the right.
func denialHint(reply response, right string) string {
	switch {
	case reply.signature == "":
		return "The gateway has no credentials; set --access-key-file and --secret-key-file to those of a user with " + right
	case lacksRight(reply):
		return "Give the gateway's user " + right
	default:
		return "Check the gateway's credentials (--access-key-file, --secret-key-file) against the broker's users, and " + right
	}
}
