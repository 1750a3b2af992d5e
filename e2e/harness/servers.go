package harness

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// registrationPeriod is the shortest that RocketMQ allows. A restarted NameServer is incomplete for this long.
const registrationPeriod = 10 * time.Second

// 4.9 refuses to start without a logging configuration.
const logback = `<configuration>
  <appender name="console" class="ch.qos.logback.core.ConsoleAppender">
    <encoder><pattern>%d{HH:mm:ss.SSS} %level %logger %msg%n</pattern></encoder>
  </appender>
  <root level="WARN"><appender-ref ref="console"/></root>
</configuration>
`

// A server is what NameServers, brokers and Proxies have in common.
type server struct {
	*Process
	cluster *Cluster
	port    atomic.Int64
}

func (c *Cluster) newServer(name string) (*server, error) {
	process, err := c.newProcess(name)
	if err != nil {
		return nil, err
	}
	s := &server{Process: process, cluster: c}
	return s, s.takeNewPort()
}

// Address is where the server listens.
func (s *server) Address() string { return loopback(int(s.port.Load())) }

func (s *server) takeNewPort() error {
	port, err := s.lab.port()
	s.port.Store(int64(port))
	return err
}

// run starts a main class on the base properties and the settings that override them.
func (s *server) run(ctx context.Context, mainClass, base string, settings, files map[string]string) error {
	// In a properties file, the last value of a key wins.
	var properties strings.Builder
	fmt.Fprintf(&properties, "%s\nbindAddress=127.0.0.1\nlistenPort=%d\n", base, s.port.Load())
	for key, value := range settings {
		fmt.Fprintf(&properties, "%s=%s\n", key, value)
	}

	const propertiesFile = "conf/server.properties"
	all := map[string]string{propertiesFile: properties.String(), "conf/logback_namesrv.xml": logback, "conf/logback_broker.xml": logback}
	maps.Copy(all, files)
	if err := s.writeFiles(all); err != nil {
		return err
	}
	cmd := s.cluster.javaCommand(s.Process, s.cluster.config.JVMFlags, mainClass, "-c", filepath.Join(s.dir, propertiesFile))
	return s.launch(ctx, cmd, s.printed("boot success"))
}

func (p *Process) writeFiles(files map[string]string) error {
	for name, text := range files {
		path := filepath.Join(p.dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// A NameServer is a real RocketMQ NameServer.
type NameServer struct{ *server }

// Restart kills the NameServer if it runs, and starts it on the same port.
// It knows no broker until each registers again, which takes up to 10 s.
func (n *NameServer) Restart(ctx context.Context) error {
	return n.run(ctx, "org.apache.rocketmq.namesrv.NamesrvStartup", "", n.cluster.config.NameServerSettings, nil)
}

// A Broker is a real RocketMQ broker.
type Broker struct {
	*server
	Name  string
	id    int
	group *Group
}

// Restart kills the broker if it runs, and starts it on the same port and store.
// It returns when every NameServer lists it, so they must all come up.
func (b *Broker) Restart(ctx context.Context) error {
	if err := b.boot(ctx); err != nil {
		return err
	}
	return b.AwaitListed(ctx)
}

// RestartOnNewPort is Restart at another address.
func (b *Broker) RestartOnNewPort(ctx context.Context) error {
	if err := b.takeNewPort(); err != nil {
		return err
	}
	return b.Restart(ctx)
}

func (b *Broker) boot(ctx context.Context) error {
	base, err := os.ReadFile(filepath.Join(b.lab.root, "deploy", "broker.conf"))
	if err != nil {
		return err
	}
	settings := map[string]string{
		"brokerName":               b.Name,
		"brokerId":                 strconv.Itoa(b.id),
		"namesrvAddr":              b.cluster.NameServerList(),
		"brokerIP1":                "127.0.0.1",
		"brokerIP2":                "127.0.0.1",
		"haListenPort":             strconv.FormatInt(b.port.Load()+1, 10),
		"storePathRootDir":         filepath.Join(b.dir, "store"),
		"storePathCommitLog":       filepath.Join(b.dir, "store", "commitlog"),
		"registerNameServerPeriod": strconv.FormatInt(registrationPeriod.Milliseconds(), 10),
		// With the stock values an idle 5.x broker takes a quarter of a core, and spins for its first 3 s.
		"timerFlushIntervalMs":           "60000",
		"transactionMetricFlushInterval": "500",
	}
	if b.group != nil {
		maps.Copy(settings, b.group.election.settings(b))
	}
	maps.Copy(settings, b.cluster.config.BrokerSettings)
	maps.Copy(settings, b.cluster.config.SettingsByBroker[b.Name])
	if b.id != 0 {
		settings["brokerRole"] = "SLAVE"
	}
	return b.run(ctx, "org.apache.rocketmq.broker.BrokerStartup", string(base), settings, b.cluster.config.BrokerFiles)
}

// AwaitListed waits until every NameServer is up, and lists the topic that the broker names after itself.
func (b *Broker) AwaitListed(ctx context.Context) error {
	return Await(ctx, func() error {
		return b.awaitListedOnce(ctx, func(id int) bool { return id == b.id || b.group != nil })
	})
}

// awaitListedOnce waits one registration period for the broker to be listed under an accepted id.
func (b *Broker) awaitListedOnce(ctx context.Context, fits func(id int) bool) error {
	round, cancel := context.WithTimeout(ctx, 3*registrationPeriod/2)
	defer cancel()
	err := b.cluster.awaitRoute(round, b.Name, func(r route) error {
		for _, group := range r.BrokerDatas {
			for id, address := range group.BrokerAddrs {
				if address == b.Address() && fits(id) {
					return nil
				}
			}
		}
		return fmt.Errorf("%s, at %s, is missing from %v or has another role there", b.name, b.Address(), r.BrokerDatas)
	})
	if err != nil && round.Err() != nil {
		err = errors.Join(err, b.changeDataVersion(ctx))
	}
	return err
}

// command sends a request that must succeed to the broker, or to all of its Group.
func (b *Broker) command(ctx context.Context, code int, fields map[string]string) error {
	if b.group != nil {
		return b.group.command(ctx, code, fields)
	}
	return b.cluster.command(ctx, b.Address(), code, fields)
}

// changeDataVersion makes the next registration count. If the first registration at a restarted 4.9 NameServer
// has only one changed topic, it treats that as the full list, and ignores later lists with the same version.
func (b *Broker) changeDataVersion(ctx context.Context) error {
	const topic = "harness-data-version"
	return errors.Join(
		b.command(ctx, requestUpdateTopic, topicFields(topic, queueData{ReadQueueNums: 1, WriteQueueNums: 1, Perm: permRead})),
		b.command(ctx, requestDeleteTopicAtBroker, map[string]string{"topic": topic}))
}
