import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.net.URI;
import java.net.URLEncoder;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.time.Duration;
import java.time.Instant;
import java.util.UUID;
import java.util.regex.Pattern;

/** Publishes standard input as one message: {@code java Publish.java TOPIC KEY < payload} */
public final class Publish {
    private static final String GATEWAY = System.getenv().getOrDefault("MQGATEWAY_URL", "http://127.0.0.1:7080");
    private static final String ACK = System.getenv().getOrDefault("MQGATEWAY_ACK", "");
    private static final int ATTEMPTS = 5;
    // No attempt starts after RETRY_TIME, so a call ends within 10 s.
    private static final Duration RETRY_TIME = Duration.ofSeconds(6);
    private static final Duration ATTEMPT_TIME = Duration.ofSeconds(4);
    // These mean an outage, and waiting for its end would hold a thread.
    private static final Pattern OUTAGE =
            Pattern.compile("\"code\":\"(broker_unreachable|nameserver_unreachable|behind_spool|spool_full)\"");
    private static final HttpClient CLIENT = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();

    /** Returns the gateway's reply once the message is stored or spooled, or throws. */
    static String publish(String topic, String key, byte[] payload) throws IOException, InterruptedException {
        // In an outage, ack=spooled keeps the message on the gateway's disk. Any other ack fails at once.
        String options = "&when_down=reject&timeout=3s" + (ACK.isEmpty() ? "" : "&ack=" + ACK);
        URI uri = URI.create(GATEWAY + "/v1/topics/" + URLEncoder.encode(topic, UTF_8)
                + "/messages?key=" + URLEncoder.encode(key, UTF_8) + options);
        HttpRequest request = HttpRequest.newBuilder(uri)
                .header("Content-Type", "application/octet-stream")
                // Every attempt carries the same key, so a retry is not stored again.
                .header("Idempotency-Key", UUID.randomUUID().toString())
                .timeout(ATTEMPT_TIME)
                .POST(HttpRequest.BodyPublishers.ofByteArray(payload))
                .build();

        Instant lastStart = Instant.now().plus(RETRY_TIME);
        for (int attempt = 1; ; attempt++) {
            long millis = 200L * attempt;
            boolean retryable = true; // If the connection fails, the message may or may not be stored.
            try {
                HttpResponse<String> reply = CLIENT.send(request, HttpResponse.BodyHandlers.ofString());
                if (reply.statusCode() < 300) {
                    return reply.body();
                }
                // The JDK has no JSON parser. In a service, read these fields with yours.
                retryable = reply.body().contains("\"retryable\":true") && !OUTAGE.matcher(reply.body()).find();
                millis = reply.headers().firstValue("Retry-After").map(s -> Long.parseLong(s) * 1000).orElse(millis);
                throw new IOException(reply.statusCode() + " " + reply.body());
            } catch (IOException failure) {
                if (!retryable) {
                    throw failure;
                }
                if (attempt == ATTEMPTS || Instant.now().plusMillis(millis).isAfter(lastStart)) {
                    throw new IOException("gave up after " + attempt + " attempts", failure);
                }
            }
            Thread.sleep(millis);
        }
    }

    public static void main(String[] args) throws IOException, InterruptedException {
        System.out.print(publish(args[0], args[1], System.in.readAllBytes()));
    }
}
