package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// ClusterConfig describes a RocketMQ cluster. The zero value is one 5.x NameServer and two masters.
type ClusterConfig struct {
	Version     Version
	NameServers int
	// Masters are named broker-a, broker-b and so on.
	Masters int
	// Mode, if set, makes broker-a a Group. The other masters stay single brokers.
	Mode Mode
	// BrokerSettings override deploy/broker.conf.
	BrokerSettings map[string]string
	// SettingsByBroker override BrokerSettings for the brokers of one name: a master and its slaves, or a Group.
	SettingsByBroker map[string]map[string]string
	// NameServerSettings override RocketMQ's defaults.
	NameServerSettings map[string]string
	// BrokerFiles are written under each broker's ROCKETMQ_HOME, such as conf/plain_acl.yml.
	BrokerFiles map[string]string
	// JVMFlags go to the servers, ClientJVMFlags to the Java client. They override the harness's own.
	JVMFlags, ClientJVMFlags []string
	// AccessKey and SecretKey sign the Java client's requests. They must be an administrator's.
	AccessKey, SecretKey string
}

// A Cluster is real NameServers and brokers, with an official Java client to administer and read them.
type Cluster struct {
	Version     Version
	NameServers []*NameServer
	// Brokers are the masters, sorted by name. A Group is listed as its first member, whatever its role.
	Brokers []*Broker
	// Group is broker-a, if the cluster has a Mode.
	Group *Group

	lab       *Lab
	config    ClusterConfig
	java      string
	classPath string
	client    *javaClient
	processes []*Process
}

// StartCluster starts all the servers at once, and returns when every NameServer lists every broker.
func (l *Lab) StartCluster(ctx context.Context, config ClusterConfig) (*Cluster, error) {
	c := &Cluster{Version: cmp.Or(config.Version, RocketMQ5), lab: l, config: config}
	if err := c.start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start RocketMQ %s: %w", c.Version, err), c.Close())
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context) (err error) {
	if c.java, err = Require("java", "default-jdk-headless"); err != nil {
		return err
	}
	if c.classPath, err = c.lab.classPath(ctx, c.Version); err != nil {
		return err
	}

	for range cmp.Or(c.config.NameServers, 1) {
		s, err := c.newServer("nameserver")
		if err != nil {
			return err
		}
		c.NameServers = append(c.NameServers, &NameServer{s})
	}
	for i := range cmp.Or(c.config.Masters, 2) {
		name := fmt.Sprintf("broker-%c", 'a'+i)
		s, err := c.newServer(name)
		if err != nil {
			return err
		}
		c.Brokers = append(c.Brokers, &Broker{server: s, Name: name})
	}
	if c.config.Mode != "" {
		if c.Group, err = c.newGroup(c.Brokers[0]); err != nil {
			return err
		}
	}
	process, err := c.newProcess("java-client")
	if err != nil {
		return err
	}
	c.client = &javaClient{process: process}

	group, groupCtx := errgroup.WithContext(ctx)
	for _, nameServer := range c.NameServers {
		group.Go(func() error { return nameServer.Restart(groupCtx) })
	}
	if c.config.Mode == ControllerMode {
		group.Go(func() error { return c.Group.Controller.Restart(groupCtx) })
	}
	for _, broker := range c.AllBrokers() {
		group.Go(func() error { return broker.boot(groupCtx) })
	}
	group.Go(func() error {
		return c.client.start(groupCtx, c.javaCommand(process, c.config.ClientJVMFlags, "OfficialClient", c.NameServerList(), c.config.AccessKey, c.config.SecretKey))
	})
	if err := group.Wait(); err != nil {
		return err
	}
	for _, broker := range c.AllBrokers() {
		if err := broker.AwaitListed(ctx); err != nil {
			return err
		}
	}
	if c.Group != nil {
		return c.Group.AwaitHealthy(ctx)
	}
	return nil
}

// AllBrokers is Brokers with every member of the Group.
func (c *Cluster) AllBrokers() []*Broker {
	if c.Group == nil {
		return c.Brokers
	}
	return slices.Concat(c.Group.Members, c.Brokers[1:])
}

// StartSlave adds a slave to a master's group. It copies the master's messages, but is not one of Brokers.
func (c *Cluster) StartSlave(ctx context.Context, master *Broker) (*Broker, error) {
	s, err := c.newServer(master.Name + "-slave")
	if err != nil {
		return nil, err
	}
	slave := &Broker{server: s, Name: master.Name, id: 1}
	return slave, slave.Restart(ctx)
}

// Close kills the cluster and deletes its stores. Closing the lab does so too.
func (c *Cluster) Close() error {
	var errs []error
	for _, process := range c.processes {
		process.Kill()
		errs = append(errs, os.RemoveAll(process.dir))
	}
	return errors.Join(errs...)
}

// NameServerAddresses lists the NameServers.
func (c *Cluster) NameServerAddresses() []string {
	var addresses []string
	for _, nameServer := range c.NameServers {
		addresses = append(addresses, nameServer.Address())
	}
	return addresses
}

// NameServerList is NameServerAddresses as RocketMQ and --nameserver take it.
func (c *Cluster) NameServerList() string { return strings.Join(c.NameServerAddresses(), ";") }

// Admin runs a command of mqadmin, and returns what it prints.
func (c *Cluster) Admin(ctx context.Context, args ...string) (string, error) {
	p, err := c.newProcess("mqadmin")
	if err != nil {
		return "", err
	}
	tools := &server{Process: p}
	if err := tools.writeFiles(map[string]string{"conf/logback_tools.xml": logback}); err != nil {
		return "", err
	}
	args = slices.Concat([]string{"org.apache.rocketmq.tools.command.MQAdminStartup"}, args, []string{"-n", c.NameServerList()})
	if err := p.launch(ctx, c.javaCommand(p, c.config.ClientJVMFlags, args...), func() error { return nil }); err != nil {
		return "", err
	}
	_, err = p.Wait(ctx)
	return p.Log(), err
}

func (c *Cluster) name() string {
	return cmp.Or(c.config.BrokerSettings["brokerClusterName"], "DefaultCluster")
}

func (c *Cluster) newProcess(name string) (*Process, error) {
	process, err := c.lab.newProcess(name)
	if err == nil {
		c.processes = append(c.processes, process)
	}
	return process, err
}

// javaCommand favours a quick start and a small heap, and keeps the JVM's files inside the process's directory.
func (c *Cluster) javaCommand(p *Process, flags []string, mainAndArgs ...string) *exec.Cmd {
	return p.command(c.java, slices.Concat([]string{
		"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xms64m", "-Xmx512m", "-XX:MaxDirectMemorySize=256m",
		// Verifying classes takes much of the start-up time. The JVM's warning about that must stay off the Java client's pipe.
		"-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote", "-XX:+DisplayVMOutputToStderr",
		// Otherwise a server makes an RSA key for each of its ports, which takes seconds without the optimising compiler.
		"-Dtls.server.mode=disabled",
		// Without these, a 4.9 broker serves but cannot restart.
		"--add-opens=java.base/java.nio=ALL-UNNAMED",
		"--add-opens=java.base/jdk.internal.ref=ALL-UNNAMED",
		"--add-opens=java.base/sun.nio.ch=ALL-UNNAMED",
		"-Duser.home=" + p.dir, "-Drocketmq.home.dir=" + p.dir, "-Djava.io.tmpdir=" + p.dir,
		"-cp", c.classPath,
	}, flags, mainAndArgs)...)
}
