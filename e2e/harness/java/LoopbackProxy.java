import java.lang.reflect.Constructor;
import java.lang.reflect.Field;
import org.apache.rocketmq.proxy.config.ConfigurationManager;
import org.apache.rocketmq.proxy.processor.DefaultMessagingProcessor;
import org.apache.rocketmq.proxy.remoting.RemotingProtocolServer;
import org.apache.rocketmq.remoting.netty.NettyRemotingServer;
import org.apache.rocketmq.remoting.netty.NettyServerConfig;

/**
 * Runs the remoting side of RocketMQ's Proxy in cluster mode, on loopback. The stock main class binds every interface.
 *
 * <p>It reads conf/rmq-proxy.json under rocketmq.home.dir. Reflection lets one source serve 5.3 and 5.5.
 */
public final class LoopbackProxy {
    private LoopbackProxy() {}

    public static void main(String[] args) {
        try {
            start();
            System.out.println("proxy ready");
        } catch (Exception e) {
            e.printStackTrace();
            System.exit(1); // The Proxy's threads would keep the JVM alive.
        }
    }

    private static void start() throws Exception {
        ConfigurationManager.initEnv();
        ConfigurationManager.class.getMethod(readConfigMethod()).invoke(null);
        DefaultMessagingProcessor processor = DefaultMessagingProcessor.createForClusterMode();

        // 5.5 also takes a manager of TLS certificates.
        Constructor<?> constructor = RemotingProtocolServer.class.getConstructors()[0];
        Object server = constructor.getParameterCount() == 1
                ? constructor.newInstance(processor)
                : constructor.newInstance(processor, constructor.getParameterTypes()[1].getConstructor().newInstance());

        Object netty = field(RemotingProtocolServer.class, "defaultRemotingServer", server);
        ((NettyServerConfig) field(NettyRemotingServer.class, "nettyServerConfig", netty)).setBindAddress("127.0.0.1");
        processor.start();
        ((RemotingProtocolServer) server).start();
    }

    /** The method's name is misspelt in 5.3. */
    private static String readConfigMethod() {
        try {
            return ConfigurationManager.class.getMethod("initConfig").getName();
        } catch (NoSuchMethodException e) {
            return "intConfig";
        }
    }

    private static Object field(Class<?> type, String name, Object owner) throws ReflectiveOperationException {
        Field field = type.getDeclaredField(name);
        field.setAccessible(true);
        return field.get(owner);
    }
}
