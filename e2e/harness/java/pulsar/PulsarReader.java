import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedOutputStream;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.apache.pulsar.client.api.AuthenticationFactory;
import org.apache.pulsar.client.api.ClientBuilder;
import org.apache.pulsar.client.api.Consumer;
import org.apache.pulsar.client.api.HashingScheme;
import org.apache.pulsar.client.api.Message;
import org.apache.pulsar.client.api.MessageId;
import org.apache.pulsar.client.api.MessageIdAdv;
import org.apache.pulsar.client.api.Producer;
import org.apache.pulsar.client.api.PulsarClient;
import org.apache.pulsar.client.api.Reader;
import org.apache.pulsar.client.api.SubscriptionInitialPosition;
import org.apache.pulsar.client.api.SubscriptionType;

/**
 * Lets the Go tests use the official Pulsar client, so that they never check our codec against itself.
 *
 * <p>Arguments: the service URL, and a token or "". Requests and answers are those of OfficialClient.
 */
public final class PulsarReader {
    private static final int TIMEOUT_SECONDS = 60;

    private final ObjectMapper json = new ObjectMapper();
    private final PulsarClient client;
    private final PrintStream answers = new PrintStream(new BufferedOutputStream(System.out), false, UTF_8);

    private PulsarReader(String url, String token) throws Exception {
        System.setOut(System.err);
        ClientBuilder builder = PulsarClient.builder().serviceUrl(url).operationTimeout(TIMEOUT_SECONDS, SECONDS).maxBackoffInterval(1, SECONDS);
        client = (token.isEmpty() ? builder : builder.authentication(AuthenticationFactory.token(token))).build();
    }

    public static void main(String[] args) throws Exception {
        PulsarReader self = new PulsarReader(args[0], args[1]);
        System.err.println("client ready");
        BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        for (String line = requests.readLine(); line != null; line = requests.readLine()) {
            self.answer(line);
        }
        System.exit(0);
    }

    private void answer(String line) throws Exception {
        try {
            JsonNode request = json.readTree(line);
            String topic = request.get("topic").asText();
            switch (request.get("op").asText()) {
                case "read" -> read(topic);
                case "route" -> route(topic, HashingScheme.valueOf(request.get("hash").asText()), request.get("keys"));
                case "share" -> share(topic, request.get("count").asInt());
                default -> throw new IllegalArgumentException("unknown op in " + request);
            }
            print("done", true);
        } catch (Exception e) {
            print("error", e.toString());
        }
        answers.flush();
    }

    private void read(String topic) throws Exception {
        for (String partition : client.getPartitionsForTopic(topic, false).get()) {
            try (Reader<byte[]> reader = client.newReader().topic(partition).startMessageId(MessageId.earliest).receiverQueueSize(5000).create()) {
                while (reader.hasMessageAvailable()) {
                    Message<byte[]> message = reader.readNext(TIMEOUT_SECONDS, SECONDS);
                    if (message == null) { // The client silently drops an entry that it cannot decode.
                        throw new IllegalStateException("cannot read the last message of " + partition);
                    }
                    print(message, 0);
                }
            }
        }
    }

    /** Publishes one message for each key, and answers with their partitions. */
    private void route(String topic, HashingScheme hash, JsonNode keys) throws Exception {
        try (Producer<byte[]> producer = client.newProducer().topic(topic).hashingScheme(hash).enableBatching(false).create()) {
            for (JsonNode key : keys) {
                print("item", ((MessageIdAdv) producer.newMessage().key(key.asText()).value(new byte[1]).send()).getPartitionIndex());
            }
        }
    }

    /** Gives that many messages to three Key_Shared consumers, which have all joined before the first one. */
    private void share(String topic, int count) throws Exception {
        List<Consumer<byte[]>> consumers = new ArrayList<>();
        String subscription = UUID.randomUUID().toString();
        for (int i = 0; i < 3; i++) {
            consumers.add(client.newConsumer().topic(topic).subscriptionName(subscription).subscriptionType(SubscriptionType.Key_Shared)
                    .subscriptionInitialPosition(SubscriptionInitialPosition.Earliest).startPaused(true).subscribe());
        }
        consumers.forEach(Consumer::resume);
        Instant deadline = Instant.now().plusSeconds(TIMEOUT_SECONDS);
        for (int turn = 0; count > 0 && Instant.now().isBefore(deadline); turn++) {
            Message<byte[]> message = consumers.get(turn % 3).receive(1, MILLISECONDS);
            if (message != null) {
                print(message, turn % 3);
                consumers.get(turn % 3).acknowledge(message);
                count--;
            }
        }
        for (Consumer<byte[]> consumer : consumers) {
            consumer.close();
        }
    }

    private void print(Message<byte[]> message, int consumer) throws Exception {
        MessageIdAdv id = (MessageIdAdv) message.getMessageId();
        print("item", Map.of(
                "messageID", id.getLedgerId() + ":" + id.getEntryId() + ":" + id.getPartitionIndex() + ":" + id.getBatchIndex(),
                "partition", id.getPartitionIndex(),
                "key", message.hasKey() ? message.getKey() : "",
                "body", message.getData(),
                "properties", message.getProperties(),
                "publishedAt", Instant.ofEpochMilli(message.getPublishTime()).toString(),
                "receivedAt", Instant.now().toString(),
                "consumer", consumer));
    }

    private void print(String name, Object value) throws Exception {
        answers.println(json.writeValueAsString(Map.of(name, value)));
    }
}
