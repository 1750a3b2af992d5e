import static java.nio.charset.StandardCharsets.UTF_8;

import com.alibaba.fastjson.JSON;
import com.alibaba.fastjson.JSONObject;
import com.alibaba.fastjson.serializer.SerializerFeature;
import java.io.BufferedOutputStream;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.time.Instant;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeSet;
import java.util.function.Function;
import org.apache.rocketmq.acl.common.AclClientRPCHook;
import org.apache.rocketmq.acl.common.SessionCredentials;
import org.apache.rocketmq.client.consumer.PullResult;
import org.apache.rocketmq.client.exception.MQBrokerException;
import org.apache.rocketmq.client.impl.factory.MQClientInstance;
import org.apache.rocketmq.client.producer.selector.SelectMessageQueueByHash;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.remoting.RPCHook;
import org.apache.rocketmq.remoting.protocol.RemotingCommand;

/**
 * Lets the Go tests use the official RocketMQ client, so that they never check our codec against itself.
 *
 * <p>Arguments: NameServer addresses, access key, secret key. Each line of input is a JSON request. Its answer
 * is any number of {"item": ...} lines, and then {"done": true} or {"error": "..."}.
 */
@SuppressWarnings("deprecation") // The pull consumer is the one that reads given offsets in both 4.9 and 5.x.
public final class OfficialClient {
    private static final long TIMEOUT_MILLIS = 20_000;

    private final org.apache.rocketmq.client.consumer.DefaultMQPullConsumer consumer;
    private final MQClientInstance client;
    private final PrintStream answers;

    private OfficialClient(String nameServers, RPCHook signer, PrintStream answers) throws Exception {
        this.answers = answers;
        consumer = new org.apache.rocketmq.client.consumer.DefaultMQPullConsumer("e2e-reader", signer);
        consumer.setNamesrvAddr(nameServers);
        consumer.setMqClientApiTimeout((int) TIMEOUT_MILLIS);
        consumer.start();
        client = consumer.getDefaultMQPullConsumerImpl().getRebalanceImpl().getmQClientFactory();
        client.getMQAdminImpl().setTimeoutMillis(TIMEOUT_MILLIS);
    }

    public static void main(String[] args) throws Exception {
        if (args[0].isBlank()) {
            throw new IllegalArgumentException("without a NameServer address the client would ask a public host");
        }
        // RocketMQ prints to standard output, where our answers go.
        PrintStream answers = new PrintStream(new BufferedOutputStream(System.out), false, UTF_8);
        System.setOut(System.err);

        RPCHook signer = args[1].isEmpty() ? null : new AclClientRPCHook(new SessionCredentials(args[1], args[2]));
        OfficialClient self = new OfficialClient(args[0], signer, answers);
        System.err.println("client ready");

        BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        for (String line = requests.readLine(); line != null; line = requests.readLine()) {
            try {
                self.serve(JSON.parseObject(line));
                self.print("done", true);
            } catch (Exception e) {
                self.print("error", e.getCause() == null ? e.toString() : e + ", caused by " + e.getCause());
            }
            answers.flush();
        }
        System.exit(0);
    }

    private void serve(JSONObject request) throws Exception {
        String topic = request.getString("topic");
        switch (request.getString("op")) {
            case "read" -> read(topic);
            case "count" -> count(topic);
            case "selectString" -> select(topic, request, key -> key);
            case "selectLong" -> select(topic, request, Long::valueOf);
            case "call" -> call(request.getString("address"), request.getJSONObject("command"));
            default -> throw new IllegalArgumentException("unknown op in " + request);
        }
    }

    private void read(String topic) throws Exception {
        for (MessageQueue queue : indexedQueues(topic)) {
            long end = consumer.maxOffset(queue);
            for (long offset = consumer.minOffset(queue); offset < end; ) {
                PullResult pulled = consumer.pull(queue, "*", offset, 32, TIMEOUT_MILLIS);
                List<MessageExt> found = pulled.getMsgFoundList();
                // The client silently drops a message that it cannot decode.
                if (found == null || found.isEmpty() || found.get(0).getQueueOffset() != offset) {
                    throw new IllegalStateException("cannot read offset " + offset + " of " + queue + ": got " + pulled
                            + (found == null || found.isEmpty() ? "" : ", beginning with " + found.get(0)));
                }
                for (MessageExt message : found) {
                    print("item", Map.of(
                            "queue", describe(queue),
                            "offset", message.getQueueOffset(),
                            "id", message.getMsgId(),
                            "body", Base64.getEncoder().encodeToString(message.getBody()),
                            "properties", message.getProperties(),
                            "storedAt", Instant.ofEpochMilli(message.getStoreTimestamp()).toString()));
                }
                offset += found.size();
            }
        }
    }

    private void count(String topic) throws Exception {
        long count = 0;
        for (MessageQueue queue : indexedQueues(topic)) {
            count += consumer.maxOffset(queue) - consumer.minOffset(queue);
        }
        print("item", count);
    }

    /** Returns a topic's read queues once their brokers, which index after acknowledging, have caught up. */
    private TreeSet<MessageQueue> indexedQueues(String topic) throws Exception {
        client.updateTopicRouteInfoFromNameServer(topic);
        TreeSet<MessageQueue> queues = new TreeSet<>(client.getMQAdminImpl().fetchSubscribeMessageQueues(topic));
        for (String broker : queues.stream().map(MessageQueue::getBrokerName).distinct().toList()) {
            awaitIndexed(client.findBrokerAddressInSubscribe(broker, 0, false).getBrokerAddr());
        }
        return queues;
    }

    private void awaitIndexed(String address) throws Exception {
        Exception cause = null;
        for (long deadline = System.currentTimeMillis() + TIMEOUT_MILLIS; System.currentTimeMillis() < deadline; Thread.sleep(10)) {
            try {
                Map<String, String> figures = client.getMQClientAPIImpl().getBrokerRuntimeInfo(address, TIMEOUT_MILLIS).getTable();
                if (Long.parseLong(figures.get("dispatchBehindBytes")) <= 0) {
                    return;
                }
                cause = null;
            } catch (MQBrokerException e) {
                cause = e; // A 4.9 broker that has just started has no figures yet.
            }
        }
        throw new IllegalStateException("the broker at " + address + " has not indexed all that it stores", cause);
    }

    private void select(String topic, JSONObject request, Function<String, Object> toArgument) throws Exception {
        List<MessageQueue> queues = client.getMQAdminImpl().fetchPublishMessageQueues(topic);
        SelectMessageQueueByHash selector = new SelectMessageQueueByHash();
        for (Object key : request.getJSONArray("keys")) {
            print("item", describe(selector.select(queues, null, toArgument.apply((String) key))));
        }
    }

    private void call(String address, JSONObject command) throws Exception {
        RemotingCommand request = RemotingCommand.createRequestCommand(command.getIntValue("code"), null);
        if (command.containsKey("fields")) {
            command.getJSONObject("fields").forEach((name, value) -> request.addExtField(name, (String) value));
        }
        if (command.containsKey("body")) {
            request.setBody(Base64.getDecoder().decode(command.getString("body")));
        }
        RemotingCommand reply = client.getMQClientAPIImpl().getRemotingClient().invokeSync(address, request, TIMEOUT_MILLIS);

        Map<String, Object> item = new HashMap<>();
        item.put("code", reply.getCode());
        item.put("remark", reply.getRemark());
        item.put("fields", reply.getExtFields());
        item.put("body", reply.getBody() == null ? null : Base64.getEncoder().encodeToString(reply.getBody()));
        print("item", item);
    }

    private static Map<String, Object> describe(MessageQueue queue) {
        return Map.of("broker", queue.getBrokerName(), "id", queue.getQueueId());
    }

    private void print(String kind, Object value) {
        answers.println(JSON.toJSONString(Map.of(kind, value), SerializerFeature.DisableCircularReferenceDetect));
    }
}
