# Format version 1, with the keys for Pulsar that release 0.2 added. Later builds must read this file as it stands.
pulsar: pulsar+ssl://pulsar-1:6651,pulsar-2:6651
pulsar-token-file: /etc/gateway/token
pulsar-listener: outside
broker-cert-file: /etc/gateway/client.pem
broker-key-file: /etc/gateway/client-key.pem
pulsar-admin-url: https://pulsar:8443
namespace: shop/production
cluster-id: east
topics:
  "orders.*":
    key-hash: pulsar-murmur3
