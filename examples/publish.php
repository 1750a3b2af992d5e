<?php

// Publishes standard input as one message: php publish.php TOPIC KEY < payload

declare(strict_types=1);

const ATTEMPTS = 5;
// No attempt starts after RETRY_SECONDS, so a call ends within 10 s.
const RETRY_SECONDS = 6;
const ATTEMPT_SECONDS = 4;
// These mean an outage, and waiting for its end would hold a worker.
const OUTAGE = ['broker_unreachable', 'nameserver_unreachable', 'behind_spool', 'spool_full'];

/** Returns the gateway's reply once the message is stored or spooled, or throws. */
function publish(string $topic, string $key, string $payload): string
{
    $gateway = getenv('MQGATEWAY_URL') ?: 'http://127.0.0.1:7080';
    // In an outage, ack=spooled keeps the message on the gateway's disk. Any other ack fails at once.
    $query = ['key' => $key, 'ack' => getenv('MQGATEWAY_ACK') ?: null, 'when_down' => 'reject', 'timeout' => '3s'];
    $url = "$gateway/v1/topics/" . rawurlencode($topic) . '/messages?' . http_build_query($query, '', '&');
    $context = stream_context_create(['http' => [
        'method' => 'POST',
        // Every attempt carries the same key, so a retry is not stored again.
        'header' => ['Content-Type: application/octet-stream', 'Idempotency-Key: ' . bin2hex(random_bytes(16))],
        'content' => $payload,
        'timeout' => ATTEMPT_SECONDS,
        'ignore_errors' => true,
    ]]);

    $lastStart = microtime(true) + RETRY_SECONDS;
    for ($attempt = 1; ; $attempt++) {
        $seconds = 0.2 * $attempt;
        $body = @file_get_contents($url, false, $context);
        // PHP does not report a reply that was cut short, but such a reply does not parse.
        $reply = $body === false ? null : json_decode($body, true);
        if (!is_array($reply)) {
            // The connection failed, and the message may or may not be stored.
            $failure = $body === false ? error_get_last()['message'] ?? '' : "a broken reply: $body";
        } elseif (preg_match('~^HTTP/\S+ 2~', $http_response_header[0])) {
            return $body;
        } elseif (($reply['retryable'] ?? false) && !in_array($reply['code'], OUTAGE, true)) {
            $failure = $body;
            if (preg_match('~^Retry-After: *(\d+)~mi', implode("\n", $http_response_header), $match)) {
                $seconds = (int) $match[1];
            }
        } else {
            throw new RuntimeException($body);
        }
        if ($attempt === ATTEMPTS || microtime(true) + $seconds > $lastStart) {
            throw new RuntimeException("gave up after $attempt attempts: $failure");
        }
        usleep((int) ($seconds * 1_000_000));
    }
}

// A web page can require this file, and call publish itself.
if (PHP_SAPI === 'cli') {
    echo publish($argv[1], $argv[2], stream_get_contents(STDIN));
}
