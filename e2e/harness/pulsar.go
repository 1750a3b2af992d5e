package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// pulsarSettings keep a broker and its bookie small and on loopback. Messages are kept, and survive a kill -9.
const pulsarSettings = `clusterName=standalone bindAddress=127.0.0.1 advertisedAddress=127.0.0.1 brokerClient_dnsLookupBindAddress=127.0.0.1
listeningInterface=lo allowLoopback=true allowEphemeralPorts=true
managedLedgerDefaultEnsembleSize=1 managedLedgerDefaultWriteQuorum=1 managedLedgerDefaultAckQuorum=1 managedLedgerCacheSizeMB=16
allowAutoTopicCreation=false brokerDeleteInactiveTopicsEnabled=false loadBalancerSheddingEnabled=false
defaultRetentionTimeInMinutes=-1 defaultRetentionSizeInMB=-1 nettyMaxFrameSizeBytes=5253120
journalWriteData=true journalSyncData=false journalFlushWhenQueueEmpty=true journalPreAllocSizeMB=1
ledgerStorageClass=org.apache.bookkeeper.bookie.storage.ldb.DbLedgerStorage diskUsageThreshold=0.999 diskUsageWarnThreshold=0.99
dbStorage_writeCacheMaxSizeMb=16 dbStorage_readAheadCacheMaxSizeMb=16 dbStorage_rocksDB_blockCacheSize=8388608`

const log4j = `appender.out.type=Console
appender.out.name=out
appender.out.target=SYSTEM_ERR
appender.out.layout.type=PatternLayout
appender.out.layout.pattern=%d{HH:mm:ss.SSS} %level %c{1} %msg%n
rootLogger.level=WARN
rootLogger.appenderRef.out.ref=out
`

// PulsarConfig describes a cluster. The zero value is one standalone broker of Pulsar40.
type PulsarConfig struct {
	Version Version
	// With several Brokers there are also ZooKeeper and one bookie. Only such brokers can be restarted.
	Brokers int
	// Settings override those of the brokers. Token is what the harness's own clients use.
	Settings map[string]string
	Token    string
	// TLS gives each broker a TLS port too. The Settings name its files.
	TLS      bool
	JVMFlags []string
}

// A Pulsar is a real cluster on loopback, with the namespace public/default.
type Pulsar struct {
	Version Version
	Brokers []*PulsarServer
	// Bookie is nil beside a standalone broker.
	Bookie *Process

	lab             *Lab
	config          PulsarConfig
	java, classPath string
	processes       []*Process
	client          *javaClient
}

// A PulsarServer is a broker or a proxy.
type PulsarServer struct {
	*Process
	// Address is the binary port, and TLSAddress the one with TLS. Web is the HTTP port.
	Address, TLSAddress string
	Web                 *Endpoint
	start               func(context.Context) error
}

// Restart kills the server if it runs, and starts it on the same ports.
func (s *PulsarServer) Restart(ctx context.Context) error { return s.start(ctx) }

// Revive restarts the server if it exits within a moment, as a broker does that finds its ZooKeeper session gone.
func (s *PulsarServer) Revive(ctx context.Context) error {
	watching, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	if _, _ = s.Wait(watching); s.running() {
		return nil
	}
	return s.Restart(ctx)
}

// StartPulsar returns when the cluster takes messages. The first call for a release downloads its jars.
func (l *Lab) StartPulsar(ctx context.Context, config PulsarConfig) (p *Pulsar, err error) {
	p = &Pulsar{Version: cmp.Or(config.Version, Pulsar40), lab: l, config: config}
	if err := p.start(ctx); err != nil {
		p.Close()
		return nil, fmt.Errorf("start Pulsar %s: %w", p.Version, err)
	}
	return p, nil
}

// Close kills all of the cluster's processes.
func (p *Pulsar) Close() {
	for _, process := range p.processes {
		process.Kill()
	}
}

// URL is the value of --pulsar.
func (p *Pulsar) URL() string {
	var addresses []string
	for _, b := range p.Brokers {
		addresses = append(addresses, b.Address)
	}
	return "pulsar://" + strings.Join(addresses, ",")
}

func (p *Pulsar) start(ctx context.Context) (err error) {
	if p.java, err = Require("java", "default-jdk-headless"); err != nil {
		return err
	}
	if p.classPath, err = p.lab.pulsarClassPath(ctx, p.Version, "!proxy"); err != nil {
		return err
	}
	for range max(p.config.Brokers, 1) {
		broker, err := p.newServer("pulsar-broker")
		if err != nil {
			return err
		}
		p.Brokers = append(p.Brokers, broker)
	}
	if len(p.Brokers) == 1 {
		err = p.startStandalone(ctx)
	} else {
		err = p.startSeveral(ctx)
	}
	if err != nil {
		return err
	}
	process, err := p.newProcess("pulsar-client")
	if err != nil {
		return err
	}
	p.client = &javaClient{process: process}
	return p.client.start(ctx, p.javaCommand(process, p.classPath, nil, "PulsarReader", p.URL(), p.config.Token))
}

func (p *Pulsar) newProcess(name string) (*Process, error) {
	process, err := p.lab.newProcess(name)
	if err != nil {
		return nil, err
	}
	p.processes = append(p.processes, process)
	return process, process.writeFiles(map[string]string{"log4j2.properties": log4j})
}

func (p *Pulsar) newServer(name string) (*PulsarServer, error) {
	process, processErr := p.newProcess(name)
	address, addressErr := p.lab.Address()
	secure, secureErr := p.lab.Address()
	web, webErr := p.lab.NewEndpoint()
	return &PulsarServer{Process: process, Address: address, TLSAddress: secure, Web: web}, errors.Join(processErr, addressErr, secureErr, webErr)
}

func portOf(address string) string { return address[strings.LastIndexByte(address, ':')+1:] }

// runJava starts a main class, whose last argument is a file with the settings. Later ones override earlier ones.
func (p *Pulsar) runJava(ctx context.Context, process *Process, classPath string, ready func() error, mainAndArgs []string, settings ...map[string]string) error {
	const file = "server.conf"
	var text strings.Builder
	for _, layer := range settings {
		for _, key := range slices.Sorted(maps.Keys(layer)) {
			fmt.Fprintf(&text, "%s=%s\n", key, layer[key])
		}
	}
	if err := process.writeFiles(map[string]string{file: text.String()}); err != nil {
		return err
	}
	return process.launch(ctx, p.javaCommand(process, classPath, p.config.JVMFlags, append(slices.Clone(mainAndArgs), process.dir+"/"+file)...), ready)
}

func (p *Pulsar) javaCommand(process *Process, classPath string, flags []string, mainAndArgs ...string) *exec.Cmd {
	args := []string{
		"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xms128m", "-Xmx512m", "-XX:MaxDirectMemorySize=512m",
		"-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote", "-XX:+DisplayVMOutputToStderr",
		"-Djava.net.preferIPv4Stack=true", "-Dio.netty.tryReflectionSetAccessible=true", "-Dlog4j.configurationFile=log4j2.properties",
		"-Duser.home=" + process.dir, "-Djava.io.tmpdir=" + process.dir, "-cp", classPath,
	}
	for _, opened := range []string{
		"java.base/java.io", "java.base/java.nio", "java.base/java.util.zip", "java.base/jdk.internal.misc", "java.base/sun.net",
		"java.base/jdk.internal.platform", "java.management/sun.management", "jdk.management/com.sun.management.internal",
	} {
		args = append(args, "--add-opens="+opened+"=ALL-UNNAMED")
	}
	return process.command(p.java, slices.Concat(args, flags, mainAndArgs)...)
}

// brokerSettings lets a value name the broker's own port as {port}.
func (p *Pulsar) brokerSettings(b *PulsarServer, more map[string]string) map[string]string {
	settings := map[string]string{"brokerServicePort": portOf(b.Address), "webServicePort": portOf(b.Web.Address)}
	for setting := range strings.FieldsSeq(pulsarSettings) {
		key, value, _ := strings.Cut(setting, "=")
		settings[key] = value
	}
	if p.config.TLS {
		settings["brokerServicePortTls"] = portOf(b.TLSAddress)
	}
	maps.Copy(settings, more)
	for key, value := range p.config.Settings {
		settings[key] = strings.ReplaceAll(value, "{port}", portOf(b.Address))
	}
	return settings
}

const standaloneClass = "org.apache.pulsar.PulsarStandaloneStarter"

func (p *Pulsar) startStandalone(ctx context.Context) error {
	b := p.Brokers[0]
	bookie, err := p.lab.Address()
	if err != nil {
		return err
	}
	b.start = func(context.Context) error {
		return errors.New("a standalone Pulsar cannot be restarted; start two brokers")
	}
	return p.runJava(ctx, b.Process, p.classPath, func() error {
		namespaces, err := p.adminAt(ctx, b, http.MethodGet, "namespaces/pulsar", "")
		if err == nil && !strings.Contains(namespaces, "pulsar/system") { // It is the last one to be made.
			err = fmt.Errorf("the namespaces are %s", namespaces)
		}
		return err
	}, []string{standaloneClass, "-nfw", "-nss", "--bookkeeper-port", portOf(bookie), "--config"},
		p.brokerSettings(b, map[string]string{"loadManagerClassName": "org.apache.pulsar.broker.loadbalance.NoopLoadManager"}))
}

func (p *Pulsar) startSeveral(ctx context.Context) error {
	zooKeeper, zooKeeperErr := p.newServer("zookeeper")
	bookie, bookieErr := p.newServer("bookie")
	if err := errors.Join(zooKeeperErr, bookieErr); err != nil {
		return err
	}
	err := p.runJava(ctx, zooKeeper.Process, p.classPath, zooKeeper.Web.Listening, []string{"org.apache.zookeeper.server.ZooKeeperServerMain"}, map[string]string{
		"clientPortAddress": "127.0.0.1", "clientPort": portOf(zooKeeper.Web.Address), "dataDir": zooKeeper.dir + "/data",
		"admin.enableServer": "false", "tickTime": "500", "maxSessionTimeout": "60000", "forceSync": "no",
	})
	if err != nil {
		return err
	}
	p.Bookie = bookie.Process
	store := "zk:" + zooKeeper.Web.Address
	err = p.runJava(ctx, bookie.Process, p.classPath, bookie.Web.Listening,
		[]string{standaloneClass, "--no-broker", "-nfw", "-nss", "--metadata-url", store, "--bookkeeper-port", portOf(bookie.Web.Address), "--config"}, p.brokerSettings(bookie, nil))
	if err != nil {
		return err
	}
	var starts errgroup.Group
	for _, b := range p.Brokers {
		b.start = func(ctx context.Context) error {
			return p.runJava(ctx, b.Process, p.classPath, func() error {
				_, err := p.adminAt(ctx, b, http.MethodGet, "brokers/ready", "")
				return err
			}, []string{"org.apache.pulsar.PulsarBrokerStarter", "-c"},
				// A dead broker keeps its topics until its session ends.
				p.brokerSettings(b, map[string]string{"metadataStoreUrl": store, "metadataStoreSessionTimeoutMillis": "6000"}))
		}
		starts.Go(func() error { return b.start(ctx) })
	}
	err = starts.Wait()
	for _, put := range [][2]string{
		{"clusters/standalone", fmt.Sprintf(`{"serviceUrl":%q,"brokerServiceUrl":%q}`, p.Brokers[0].Web.URL(""), p.URL())},
		{"tenants/public", `{"allowedClusters":["standalone"]}`},
		{"namespaces/public/default", `{"bundles":{"numBundles":16}}`},
	} {
		if err == nil {
			_, err = p.Admin(ctx, http.MethodPut, put[0], put[1])
		}
	}
	return err
}

// StartProxy starts Pulsar's own proxy in front of the first broker.
func (p *Pulsar) StartProxy(ctx context.Context) (*PulsarServer, error) {
	classPath, err := p.lab.pulsarClassPath(ctx, pulsarProxyVersion, "proxy")
	if err != nil {
		return nil, err
	}
	proxy, err := p.newServer("pulsar-proxy")
	if err != nil {
		return nil, err
	}
	proxy.start = func(ctx context.Context) error {
		return p.runJava(ctx, proxy.Process, classPath, proxy.Web.Listening, []string{"org.apache.pulsar.proxy.server.ProxyServiceStarter", "-c"}, map[string]string{
			"clusterName": "standalone", "bindAddress": "127.0.0.1", "advertisedAddress": "127.0.0.1", "brokerClient_dnsLookupBindAddress": "127.0.0.1",
			"servicePort": portOf(proxy.Address), "webServicePort": portOf(proxy.Web.Address), "brokerProxyAllowedTargetPorts": "*",
			"brokerServiceURL": "pulsar://" + p.Brokers[0].Address, "brokerWebServiceURL": p.Brokers[0].Web.URL(""),
		})
	}
	return proxy, proxy.start(ctx)
}
