package harness

import (
	"testing"

	"mqgateway/internal/testkit/contract"
)

// ContractTarget runs real gateways and real Redis. The caller adds the cluster.
func (l *Lab) ContractTarget() contract.Target {
	return contract.Target{
		Start: func(t *testing.T, args ...string) (string, func()) {
			gateway, err := l.StartGateway(t.Context(), GatewayConfig{Args: args})
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() {
				if gateway.Kill(); t.Failed() {
					t.Logf("a gateway's log ends:\n%s", gateway.LogTail())
				}
			})
			return gateway.API.Address, gateway.Kill
		},
		Redis: func(t *testing.T) string {
			server, err := l.StartRedis(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(server.Kill)
			return server.URL()
		},
	}
}
