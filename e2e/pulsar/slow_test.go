//go:build slow

package pulsar

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"mqgateway/e2e/harness"
	"mqgateway/internal/testkit/testcert"
)

func ownCluster(t *testing.T, config harness.PulsarConfig) cluster {
	t.Helper()
	p, err := lab.StartPulsar(t.Context(), config)
	check(t, err)
	t.Cleanup(p.Close)
	return cluster{p}
}

func TestTheNewestRelease(t *testing.T) {
	c := ownCluster(t, harness.PulsarConfig{Version: harness.Pulsar42, Settings: quickPolicies()})
	t.Run("conformance", c.testConformance)
	t.Run("contract", c.testContract)
	t.Run("lost receipts", c.testLostReceipts)
}

func TestTwoBrokers(t *testing.T) {
	c := ownCluster(t, harness.PulsarConfig{Brokers: 2})
	t.Run("contract", c.testContract)
	t.Run("lost receipts", c.testLostReceipts)
	t.Run("an owner is killed", func(t *testing.T) {
		const partitions = 16
		topic, gateway := c.createTopic(t, partitions), c.gateway(t)
		c.deduplicate(t, topic)
		var payloads []string
		sendToAll := func(round string) map[string]bool {
			owners := map[string]bool{}
			for i := range partitions {
				payloads = append(payloads, fmt.Sprint(round, i))
				owners[send(t, gateway, topic, fmt.Sprint("partition=", i), payloads[len(payloads)-1], "stored").Broker] = true
			}
			return owners
		}
		if owners := sendToAll("before"); len(owners) != 2 {
			t.Fatalf("the owners are %v, so nothing was redirected", owners)
		}
		c.Brokers[0].Kill()
		if owners := sendToAll("after"); len(owners) != 1 || !owners[c.Brokers[1].Address] {
			t.Errorf("the owners are %v", owners)
		}
		if c.wantBodies(t, topic, payloads...); strings.Contains(gateway.Log(), "cut over") {
			t.Errorf("the move was a cut-over:\n%s", gateway.Log())
		}
	})
}

func TestTheProxyAndListeners(t *testing.T) {
	c := ownCluster(t, harness.PulsarConfig{Settings: map[string]string{
		"advertisedListeners": "inside:pulsar://127.0.0.1:{port},outside:pulsar://localhost:{port}", "internalListenerName": "inside",
	}})
	proxy, err := c.StartProxy(t.Context())
	check(t, err)
	topic, gateway := c.createTopic(t, 2), startGateway(t, "--pulsar", proxy.Address, "--send-timeout=40s")
	first := send(t, gateway, topic, "key=k", "a", "stored", c.Brokers[0].Address)
	send(t, gateway, "absent", "", "x", "topic_not_found")
	command(t, 0, []string{"find", topic, "--id", first.ID, "--pulsar", proxy.Address}, first.MessageID)
	command(t, 0, []string{"doctor", topic, "--pulsar", proxy.Address, "--pulsar-admin-url", proxy.Web.URL("")}, "deduplication: off")
	proxy.Kill()
	sendUntil(t, gateway, topic, "key=k&when_down=reject", "x", "broker_unreachable")
	check(t, proxy.Restart(t.Context()))
	send(t, gateway, topic, "key=k", "b", "stored")

	_, port, _ := strings.Cut(c.Brokers[0].Address, ":")
	outside := startGateway(t, "--pulsar", "localhost:"+port, "--pulsar-listener=outside")
	send(t, outside, topic, "", "c", "stored", `"broker":"localhost:`)
	send(t, c.gateway(t, "--pulsar-listener=absent"), topic, "timeout=2s", "x", "nameserver_unreachable", "absent")
	c.wantBodies(t, topic, "a", "b", "c")
}

const tokenKey = "a key for tests, of at least 32 bytes"

func token(role string, life time.Duration) string {
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode([]byte(`{"alg":"HS256"}`)) + "." + encode(fmt.Appendf(nil, `{"sub":%q,"exp":%d}`, role, time.Now().Add(life).Unix()))
	mac := hmac.New(sha256.New, []byte(tokenKey))
	mac.Write([]byte(signed))
	return signed + "." + encode(mac.Sum(nil))
}

func TestTokensAndCertificates(t *testing.T) {
	files, err := testcert.Write(t.TempDir())
	check(t, err)
	const providers = "org.apache.pulsar.broker.authentication.AuthenticationProvider"
	admin := token("admin", time.Hour)
	c := ownCluster(t, harness.PulsarConfig{Token: admin, TLS: true, Settings: map[string]string{
		"authenticationEnabled": "true", "authorizationEnabled": "true", "superUserRoles": "admin", "authenticationRefreshCheckSeconds": "1",
		"authenticationProviders": providers + "Token," + providers + "Tls", "tokenSecretKey": "data:;base64," + base64.StdEncoding.EncodeToString([]byte(tokenKey)),
		"brokerClientAuthenticationPlugin": "org.apache.pulsar.client.impl.auth.AuthenticationToken", "brokerClientAuthenticationParameters": "token:" + admin,
		"tlsCertificateFilePath": files.Cert, "tlsKeyFilePath": files.Key, "tlsTrustCertsFilePath": files.CA,
	}})
	tokenFile := filepath.Join(t.TempDir(), "token")
	save := func(token string) { check(t, os.WriteFile(tokenFile, []byte("\uFEFF"+token+"\r\n"), 0o600)) }

	t.Run("tokens", func(t *testing.T) {
		topic := c.createTopic(t, 0)
		send(t, c.gateway(t), topic, "", "x", "broker_denied", "--pulsar-token-file", notStored)
		save(token("shop", -time.Minute))
		gateway := c.gateway(t, "--pulsar-token-file", tokenFile)
		send(t, gateway, topic, "", "x", "broker_denied")
		save(token("shop", time.Hour))
		sendUntil(t, gateway, topic, "", "x", "broker_denied", "error 4")
		c.admin(t, http.MethodPost, topic+"/permissions/shop", `["produce"]`)
		sendUntil(t, gateway, topic, "idempotency_key=a", "a", "stored")
		command(t, 1, []string{"tail", topic, "--pulsar", c.URL(), "--pulsar-token-file", tokenFile}, "consume")
		command(t, 0, []string{"doctor", topic, "--pulsar", c.URL(), "--pulsar-token-file", tokenFile, "--pulsar-admin-url", c.Brokers[0].Web.URL("")},
			"takes a producer", "administrator's token")

		c.admin(t, http.MethodDelete, topic+"/permissions/shop", "")
		sendUntil(t, gateway, topic, "", "until it is revoked", "broker_denied", notStored)
		save(admin)
		sendUntil(t, gateway, topic, "", "b", "stored")
		if strings.Contains(gateway.Log(), "eyJ") {
			t.Errorf("a token was logged:\n%s", gateway.Log())
		}
	})
	t.Run("a token is renewed", func(t *testing.T) {
		topic := c.createTopic(t, 0)
		save(token("admin", 5*time.Second))
		expired, gateway := time.Now().Add(8*time.Second), c.gateway(t, "--pulsar-token-file", tokenFile)
		send(t, gateway, topic, "", "x", "stored")
		for save(admin); time.Now().Before(expired); {
			send(t, gateway, topic, "", "x", "stored")
		}
	})
	t.Run("certificates", func(t *testing.T) {
		topic, secure := c.createTopic(t, 2), []string{"--pulsar", "pulsar+ssl://" + c.Brokers[0].TLSAddress}
		send(t, startGateway(t, secure...), topic, "", "x", "nameserver_unreachable", "--broker-ca-file")
		send(t, startGateway(t, "--pulsar", c.Brokers[0].TLSAddress), topic, "", "x", "nameserver_unreachable", "pulsar+ssl://")
		secure = append(secure, "--broker-ca-file", files.CA)
		send(t, startGateway(t, secure...), topic, "", "x", "broker_denied", "--broker-cert-file")
		save(admin)
		send(t, startGateway(t, append(secure, "--pulsar-token-file", tokenFile)...), topic, "", "a", "stored", c.Brokers[0].TLSAddress)
		gateway := startGateway(t, append(secure, "--broker-cert-file", files.Cert, "--broker-key-file", files.Key)...)
		send(t, gateway, topic, "", "x", "broker_denied")
		c.admin(t, http.MethodPost, topic+"/permissions/localhost", `["produce"]`)
		sendUntil(t, gateway, topic, "", "b", "stored")
		c.wantBodies(t, topic, "a", "b")
	})
}
