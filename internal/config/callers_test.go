package config

import "testing"

func TestTokensAllowListeningBeyondLoopback(t *testing.T) {
	const args = "--listen :7080 --tokens-file tokens.yaml"
	if warnings := mustLoad(t, given{command: Dev, args: args}).Warnings; len(warnings) != 0 {
		t.Errorf("got the warnings %q", warnings)
	}
	if warnings := mustLoad(t, given{command: Dev, args: args + " --allow-anonymous=true"}).Warnings; len(warnings) != 1 {
		t.Errorf("got the warnings %q, want one about allow-anonymous", warnings)
	}
}
