package testcluster_test

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"mqgateway/internal/backend/rocketmq/wire"
	"mqgateway/internal/testkit/memnet"
	"mqgateway/internal/testkit/testcluster"
)

const (
	topic       = "orders"
	callTimeout = time.Minute
	// noAnswer stands for a reply code where the call failed.
	noAnswer = -1
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// client is one connection to a cluster's only broker, which has topic with one queue.
type client struct {
	*testing.T
	cluster *testcluster.Cluster
	broker  *testcluster.Broker
	conn    *wire.Conn
}

// inFakeTime also fails if a goroutine outlives the cluster.
func inFakeTime(t *testing.T, config testcluster.Config, test func(*client)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		network := memnet.New()
		config.Network, config.Brokers = network, 1
		cluster, err := testcluster.Start(config)
		if err != nil {
			t.Fatal(err)
		}
		defer cluster.Close()
		cluster.CreateTopic(topic, 1)
		broker := cluster.Brokers()[0]
		socket, err := network.Dial(t.Context(), "tcp", broker.Address())
		if err != nil {
			t.Fatal(err)
		}
		conn := wire.NewConn(socket, time.Hour)
		defer conn.Close()
		test(&client{T: t, cluster: cluster, broker: broker, conn: conn})
	})
}

func message(to, body string, more ...wire.Field) *wire.Frame {
	return &wire.Frame{Format: wire.Binary, Code: wire.RequestSend, Body: []byte(body), Fields: append([]wire.Field{
		{Name: wire.SendTopic, Value: to}, {Name: wire.SendTemplate, Value: wire.TemplateTopic}, {Name: wire.SendTemplateQueues, Value: "1"},
		{Name: wire.SendQueue, Value: "0"}, {Name: wire.SendSysFlag, Value: "0"}, {Name: wire.SendBornAt, Value: "0"}, {Name: wire.SendFlag, Value: "0"},
	}, more...)}
}

func delayed(body string, delay time.Duration) *wire.Frame {
	timer := wire.AppendProperty(nil, wire.PropertyTimerDelay, strconv.FormatInt(delay.Milliseconds(), 10))
	return message(topic, body, wire.Field{Name: wire.SendProperties, Value: string(timer)})
}

func (c *client) expect(request *wire.Frame, code int) *wire.Frame {
	c.Helper()
	ctx, cancel := context.WithTimeout(c.Context(), callTimeout)
	defer cancel()
	reply, err := c.conn.Call(ctx, request, func() {})
	if err != nil {
		reply = &wire.Frame{Code: noAnswer, Remark: err.Error()}
	}
	if reply.Code != code {
		c.Errorf("got code %d (%s), want %d", reply.Code, reply.Remark, code)
	}
	return reply
}

func (c *client) expectStored(want ...string) {
	c.Helper()
	var got []string
	for _, m := range c.cluster.Messages(topic) {
		got = append(got, string(m.Body))
	}
	if !slices.Equal(got, want) {
		c.Errorf("the topic holds %.10q, want %.10q", got, want)
	}
}
