openapi: 3.1.0
info:
  title: mqgateway
  version: "1"
  summary: An HTTP producer gateway for Apache RocketMQ and Apache Pulsar.
  description: |
    A 2xx means that nothing needs sending again, except with `reply=each`. A failure says in `outcome` whether the
    message can still appear. New values of `state` and `code`, and new reply fields, may be added.
    An unknown query parameter or JSON field is a 400, as is one given twice.

    The gateway also reads a null field as absent, a number or boolean as text where a string
    is expected, and option values in any letter case.
    On RocketMQ, a message's encoded properties, with its key and tag, are limited to 32,000 bytes.
servers:
  - url: http://127.0.0.1:7080
security:
  - {}
  - bearer: []
  - basic: []
paths:
  /v1/topics/{topic}/messages:
    parameters:
      - $ref: "#/components/parameters/Topic"
    post:
      operationId: publishMessage
      summary: Publish one message
      description: |
        The request body is the payload, byte for byte, under any Content-Type. That type becomes
        the property `contentType`, unless it is `application/x-www-form-urlencoded`.

        A CloudEvent is taken in binary mode, where each `ce-NAME` header is percent-decoded into
        the property `CE_name`, and in structured mode. In both, the Content-Type becomes
        `CE_contenttype`, and `partitionkey` is the default `key`.
      parameters:
        - $ref: "#/components/parameters/Key"
        - $ref: "#/components/parameters/Partition"
        - $ref: "#/components/parameters/Tag"
        - $ref: "#/components/parameters/LookupKeys"
        - $ref: "#/components/parameters/Properties"
        - $ref: "#/components/parameters/Delay"
        - $ref: "#/components/parameters/DeliverAt"
        - $ref: "#/components/parameters/DelayLevel"
        - $ref: "#/components/parameters/KeyFrom"
        - $ref: "#/components/parameters/TagFrom"
        - $ref: "#/components/parameters/IdempotencyKeyFrom"
        - $ref: "#/components/parameters/LookupKeysFrom"
        - $ref: "#/components/parameters/OnMissing"
        - $ref: "#/components/parameters/KeepHeaders"
        - $ref: "#/components/parameters/Timeout"
        - $ref: "#/components/parameters/Ack"
        - $ref: "#/components/parameters/WhenDown"
        - $ref: "#/components/parameters/OnUnknown"
        - $ref: "#/components/parameters/Reply"
        - $ref: "#/components/parameters/OnInvalid"
        - $ref: "#/components/parameters/ContentEncoding"
        - $ref: "#/components/parameters/Traceparent"
        - $ref: "#/components/parameters/Tracestate"
        - name: transaction
          in: query
          description: |
            Prepares the message: no consumer sees it until the transaction is committed. A repeat gets the current state.
            Excludes a delay, an idempotency key, `reply=none`, `on_invalid=divert`, and an `ack` other than `stored`. Needs `--transaction-check-url`.
          schema: { $ref: "#/components/schemas/TransactionID" }
        - name: Idempotency-Key
          in: header
          description: The message's idempotency key, quoted or not.
          schema: { $ref: "#/components/schemas/IdempotencyKey" }
        - name: idempotency_key
          in: query
          description: The same as the `Idempotency-Key` header.
          schema: { $ref: "#/components/schemas/IdempotencyKey" }
        - name: ce-specversion
          in: header
          description: A CloudEvent's version, in binary mode.
          schema: { type: string, examples: ["1.0"] }
        - name: ce-id
          in: header
          description: A CloudEvent's id, in binary mode.
          schema: { type: string, examples: [order-7-paid] }
        - name: ce-source
          in: header
          description: A CloudEvent's source, in binary mode.
          schema: { type: string, examples: [/checkout] }
        - name: ce-type
          in: header
          description: A CloudEvent's type, in binary mode.
          schema: { type: string, examples: [order.paid] }
        - name: ce-partitionkey
          in: header
          description: A CloudEvent's default `key`, in binary mode.
          schema: { $ref: "#/components/schemas/Key" }
      requestBody:
        required: true
        content:
          application/octet-stream:
            schema: { type: string, format: binary, minLength: 1 }
            example: hello
          application/cloudevents+json:
            schema: { $ref: "#/components/schemas/CloudEvent" }
      responses:
        "200":
          description: A broker stored the message, or holds it back for its time or its transaction.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/MessageReply" }
              example:
                state: stored
                id: 7F0000012A3B5C8D1E4F00000001002A
                topic: orders
                partition: 5
                broker: broker-b
                queue: 1
                offset: 1207
        "202":
          description: The message is queued in the gateway's memory, or spooled on its disk.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/MessageReply" }
              example: { state: queued, id: 7F0000012A3B5C8D1E4F00000001002A, topic: orders }
        "400": { $ref: "#/components/responses/Problem" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Problem" }
        "404": { $ref: "#/components/responses/Problem" }
        "408": { $ref: "#/components/responses/Problem" }
        "409": { $ref: "#/components/responses/Problem" }
        "413": { $ref: "#/components/responses/Problem" }
        "415": { $ref: "#/components/responses/Problem" }
        "422": { $ref: "#/components/responses/Problem" }
        "429": { $ref: "#/components/responses/RetryLater" }
        "500": { $ref: "#/components/responses/Problem" }
        "502": { $ref: "#/components/responses/Problem" }
        "503": { $ref: "#/components/responses/RetryLater" }
        "504": { $ref: "#/components/responses/Problem" }
  /v1/topics/{topic}/batch:
    parameters:
      - $ref: "#/components/parameters/Topic"
    post:
      operationId: publishBatch
      summary: Publish up to 1,000 messages
      description: |
        The body is JSON of up to 16 MiB, in UTF-8, or in UTF-16 with a byte order mark. The query gives defaults
        for every message; a message's own `key` or `partition` replaces either default.

        With the Content-Type `application/cloudevents-batch+json`, the body is an array of `CloudEvent`.
        It is not listed as a second body, because generated Python clients would then fail on every batch.

        If any message is `failed` or `unknown`, the reply is the error of the worst result,
        with `results` added. Send again only what was not stored.
      parameters:
        - $ref: "#/components/parameters/Key"
        - $ref: "#/components/parameters/Partition"
        - $ref: "#/components/parameters/Tag"
        - $ref: "#/components/parameters/LookupKeys"
        - $ref: "#/components/parameters/Properties"
        - $ref: "#/components/parameters/Delay"
        - $ref: "#/components/parameters/DeliverAt"
        - $ref: "#/components/parameters/DelayLevel"
        - $ref: "#/components/parameters/KeyFrom"
        - $ref: "#/components/parameters/TagFrom"
        - $ref: "#/components/parameters/IdempotencyKeyFrom"
        - $ref: "#/components/parameters/LookupKeysFrom"
        - $ref: "#/components/parameters/OnMissing"
        - $ref: "#/components/parameters/KeepHeaders"
        - $ref: "#/components/parameters/Timeout"
        - $ref: "#/components/parameters/Ack"
        - $ref: "#/components/parameters/WhenDown"
        - $ref: "#/components/parameters/OnUnknown"
        - $ref: "#/components/parameters/Reply"
        - $ref: "#/components/parameters/ContentEncoding"
        - $ref: "#/components/parameters/Traceparent"
        - $ref: "#/components/parameters/Tracestate"
        - $ref: "#/components/parameters/OnInvalid"
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Batch" }
      responses:
        "200": { $ref: "#/components/responses/Batch" }
        "202": { $ref: "#/components/responses/Batch" }
        "400": { $ref: "#/components/responses/Problem" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Problem" }
        "404": { $ref: "#/components/responses/Problem" }
        "408": { $ref: "#/components/responses/Problem" }
        "409": { $ref: "#/components/responses/Problem" }
        "413": { $ref: "#/components/responses/Problem" }
        "415": { $ref: "#/components/responses/Problem" }
        "422": { $ref: "#/components/responses/Problem" }
        "429": { $ref: "#/components/responses/RetryLater" }
        "500": { $ref: "#/components/responses/Problem" }
        "502": { $ref: "#/components/responses/Problem" }
        "503": { $ref: "#/components/responses/RetryLater" }
        "504": { $ref: "#/components/responses/Problem" }
  /v1/topics/{topic}/stream:
    parameters:
      - $ref: "#/components/parameters/Topic"
    post:
      operationId: publishStream
      summary: Publish any number of messages
      description: |
        The body has any length and any Content-Type. The query gives defaults, as for a batch.
        Blank lines are counted and ignored. Reading slows while queues are full, and stops
        at the first failure. Without `reply=each`, the one reply comes at the end.

        If a stream stops early, the error reply also has the counts, `failures` and
        `next_line`. To resume, send the failures, then go on from `next_line`.
      parameters:
        - $ref: "#/components/parameters/Key"
        - $ref: "#/components/parameters/Partition"
        - $ref: "#/components/parameters/Tag"
        - $ref: "#/components/parameters/LookupKeys"
        - $ref: "#/components/parameters/Properties"
        - $ref: "#/components/parameters/Delay"
        - $ref: "#/components/parameters/DeliverAt"
        - $ref: "#/components/parameters/DelayLevel"
        - $ref: "#/components/parameters/KeyFrom"
        - $ref: "#/components/parameters/TagFrom"
        - $ref: "#/components/parameters/IdempotencyKeyFrom"
        - $ref: "#/components/parameters/LookupKeysFrom"
        - $ref: "#/components/parameters/OnMissing"
        - $ref: "#/components/parameters/KeepHeaders"
        - $ref: "#/components/parameters/Timeout"
        - $ref: "#/components/parameters/Ack"
        - $ref: "#/components/parameters/WhenDown"
        - $ref: "#/components/parameters/OnUnknown"
        - name: reply
          in: query
          description: |
            With `none` a 200 or 202 has no body. With `each` the 200 comes at once and proves nothing. A `Result` with its `line`
            follows for each message, in order, and then a `StreamEnd`. A line without an answer may have been stored.
            Leave it out in a generated client, which expects one JSON reply.
          schema: { type: string, enum: [full, none, each], default: full }
        - $ref: "#/components/parameters/ContentEncoding"
        - $ref: "#/components/parameters/Traceparent"
        - $ref: "#/components/parameters/Tracestate"
        - $ref: "#/components/parameters/OnInvalid"
        - name: format
          in: query
          description: |
            - `messages`: each line is a `Message` object.
            - `lines`: each line is a payload, without its LF or CRLF.
            - `array`: the body is a JSON array. Each element's raw JSON is a payload, and its position is its `line`.

            The default is the gateway's `--format`, which is `messages` unless it is set.
          schema: { type: string, enum: [messages, lines, array] }
        - name: array_at
          in: query
          description: With `format=array`, a JSON Pointer to the array inside the body, such as `/alerts`. An empty one means the whole body.
          schema: { type: string, pattern: "^(/|$)" }
      requestBody:
        required: true
        content:
          application/octet-stream:
            schema: { type: string, format: binary }
            example: |
              {"key":"order-7","json":{"order":7}}
              {"key":"order-8","text":"cancelled"}
      responses:
        "200": { $ref: "#/components/responses/Stream" }
        "202": { $ref: "#/components/responses/Stream" }
        "400": { $ref: "#/components/responses/Problem" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Problem" }
        "404": { $ref: "#/components/responses/Problem" }
        "408": { $ref: "#/components/responses/Problem" }
        "409": { $ref: "#/components/responses/Problem" }
        "413": { $ref: "#/components/responses/Problem" }
        "415": { $ref: "#/components/responses/Problem" }
        "422": { $ref: "#/components/responses/Problem" }
        "429": { $ref: "#/components/responses/RetryLater" }
        "500": { $ref: "#/components/responses/Problem" }
        "502": { $ref: "#/components/responses/Problem" }
        "503": { $ref: "#/components/responses/RetryLater" }
        "504": { $ref: "#/components/responses/Problem" }
  /v1/topics/{topic}/transactions/{transaction}:
    parameters:
      - $ref: "#/components/parameters/Topic"
      - $ref: "#/components/parameters/Transaction"
    get:
      operationId: describeTransaction
      summary: Get a transaction's state
      responses:
        "200": { $ref: "#/components/responses/Transaction" }
        "400": { $ref: "#/components/responses/Problem" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Problem" }
        "404": { $ref: "#/components/responses/Problem" }
        "429": { $ref: "#/components/responses/RetryLater" }
        "500": { $ref: "#/components/responses/Problem" }
        "504": { $ref: "#/components/responses/Problem" }
  /v1/topics/{topic}/transactions/{transaction}/commit:
    parameters:
      - $ref: "#/components/parameters/Topic"
      - $ref: "#/components/parameters/Transaction"
    post:
      operationId: commitTransaction
      summary: Commit a prepared message
      description: It is safe to repeat. After a 504 the gateway keeps trying, and a repeat gives the result.
      responses:
        "200": { $ref: "#/components/responses/Transaction" }
        "400": { $ref: "#/components/responses/Problem" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Problem" }
        "404": { $ref: "#/components/responses/Problem" }
        "409": { $ref: "#/components/responses/Problem" }
        "429": { $ref: "#/components/responses/RetryLater" }
        "500": { $ref: "#/components/responses/Problem" }
        "504": { $ref: "#/components/responses/Problem" }
  /v1/topics/{topic}/transactions/{transaction}/rollback:
    parameters:
      - $ref: "#/components/parameters/Topic"
      - $ref: "#/components/parameters/Transaction"
    post:
      operationId: rollBackTransaction
      summary: Discard a prepared message
      responses:
        "200": { $ref: "#/components/responses/Transaction" }
        "400": { $ref: "#/components/responses/Problem" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Problem" }
        "404": { $ref: "#/components/responses/Problem" }
        "409": { $ref: "#/components/responses/Problem" }
        "429": { $ref: "#/components/responses/RetryLater" }
        "500": { $ref: "#/components/responses/Problem" }
        "504": { $ref: "#/components/responses/Problem" }
  /v1/topics/{topic}/recall:
    parameters:
      - $ref: "#/components/parameters/Topic"
    post:
      operationId: recallMessage
      summary: Withdraw a delayed message
      description: Needs RocketMQ 5.3.2 or later, with `recallMessageEnable=true`.
      parameters:
        - name: handle
          in: query
          required: true
          description: The field `recall` of the message's reply.
          schema: { type: string, minLength: 1 }
      responses:
        "202":
          description: The broker has the request. It does not say whether it had the message.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Result" }
              example: { state: recall_requested }
        "400": { $ref: "#/components/responses/Problem" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Problem" }
        "404": { $ref: "#/components/responses/Problem" }
        "409": { $ref: "#/components/responses/Problem" }
        "422": { $ref: "#/components/responses/Problem" }
        "429": { $ref: "#/components/responses/RetryLater" }
        "500": { $ref: "#/components/responses/Problem" }
        "502": { $ref: "#/components/responses/Problem" }
        "503": { $ref: "#/components/responses/RetryLater" }
        "504": { $ref: "#/components/responses/Problem" }
  /v1/topics:
    get:
      operationId: listTopics
      summary: List the caller's topics that are in use on this sidecar
      responses:
        "200":
          description: The topics, sorted by name.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/TopicList" }
              example:
                topics:
                  - { topic: orders, partitions: 8, pending: 0, stored: 1208, not_stored: 0, unknown: 0 }
        "400": { $ref: "#/components/responses/Problem" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Problem" }
        "429": { $ref: "#/components/responses/RetryLater" }
        "500": { $ref: "#/components/responses/Problem" }
  /v1/topics/{topic}:
    parameters:
      - $ref: "#/components/parameters/Topic"
    get:
      operationId: describeTopic
      summary: Describe a topic
      description: Never creates the topic.
      parameters:
        - name: key
          in: query
          description: Adds `key_partition`, the partition that this key goes to.
          schema: { type: string, minLength: 1 }
      responses:
        "200": { $ref: "#/components/responses/Topic" }
        "400": { $ref: "#/components/responses/Problem" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Problem" }
        "404": { $ref: "#/components/responses/Problem" }
        "429": { $ref: "#/components/responses/RetryLater" }
        "500": { $ref: "#/components/responses/Problem" }
        "503": { $ref: "#/components/responses/RetryLater" }
  /v1/topics/{topic}/refresh:
    parameters:
      - $ref: "#/components/parameters/Topic"
    post:
      operationId: refreshTopic
      summary: Fetch a topic's route now
      description: Asks the cluster, and tells all sidecars of any change.
      responses:
        "200": { $ref: "#/components/responses/ChangedTopic" }
        "400": { $ref: "#/components/responses/Problem" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Problem" }
        "404": { $ref: "#/components/responses/Problem" }
        "429": { $ref: "#/components/responses/RetryLater" }
        "500": { $ref: "#/components/responses/Problem" }
        "503": { $ref: "#/components/responses/RetryLater" }
  /v1/topics/{topic}/pause:
    parameters:
      - $ref: "#/components/parameters/Topic"
    post:
      operationId: pauseTopic
      summary: Pause a topic
      description: Sends get `topic_paused` until the pause ends; spooled ones are accepted, and wait. Needs the admin token.
      parameters:
        - name: for
          in: query
          description: How long the pause lasts, from 1s to 24h. The default is 10m.
          schema: { $ref: "#/components/schemas/Duration" }
      responses:
        "200": { $ref: "#/components/responses/ChangedTopic" }
        "400": { $ref: "#/components/responses/Problem" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Problem" }
        "404": { $ref: "#/components/responses/Problem" }
        "429": { $ref: "#/components/responses/RetryLater" }
        "500": { $ref: "#/components/responses/Problem" }
        "503": { $ref: "#/components/responses/RetryLater" }
  /v1/topics/{topic}/resume:
    parameters:
      - $ref: "#/components/parameters/Topic"
    post:
      operationId: resumeTopic
      summary: End a pause
      description: Needs the admin token.
      responses:
        "200": { $ref: "#/components/responses/ChangedTopic" }
        "400": { $ref: "#/components/responses/Problem" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Problem" }
        "404": { $ref: "#/components/responses/Problem" }
        "429": { $ref: "#/components/responses/RetryLater" }
        "500": { $ref: "#/components/responses/Problem" }
        "503": { $ref: "#/components/responses/RetryLater" }
  /healthz:
    get:
      operationId: checkHealth
      security: []
      summary: Check that the process is alive
      responses:
        "200": { $ref: "#/components/responses/Healthy" }
        "429": { $ref: "#/components/responses/RetryLater" }
  /readyz:
    get:
      operationId: checkReadiness
      security: []
      summary: Check that the gateway can route messages
      responses:
        "200": { $ref: "#/components/responses/Healthy" }
        "429": { $ref: "#/components/responses/RetryLater" }
        "500": { $ref: "#/components/responses/Problem" }
        "503": { $ref: "#/components/responses/RetryLater" }
  /openapi.yaml:
    get:
      operationId: getOpenAPI
      security: []
      summary: Fetch this description
      responses:
        "200":
          description: This description.
          content:
            application/yaml:
              schema: { type: object }
        "429": { $ref: "#/components/responses/RetryLater" }
components:
  securitySchemes:
    bearer:
      type: http
      scheme: bearer
      description: A caller's token, needed if the gateway has `--tokens-file`. Pause and resume need the admin token.
    basic:
      type: http
      scheme: basic
      description: The same token as the password, under any user name.
  parameters:
    Topic:
      name: topic
      in: path
      required: true
      description: The topic's name. System topics are refused. RocketMQ allows no `.`, and at most 127 characters. Pulsar allows no `%` or `|`.
      schema: { type: string, pattern: "^[A-Za-z0-9_.%|-]+$", maxLength: 200 }
      example: orders
    Transaction:
      name: transaction
      in: path
      required: true
      schema: { $ref: "#/components/schemas/TransactionID" }
    Key:
      name: key
      in: query
      schema: { $ref: "#/components/schemas/Key" }
    Partition:
      name: partition
      in: query
      schema: { $ref: "#/components/schemas/PartitionIndex" }
    Tag:
      name: tag
      in: query
      schema: { $ref: "#/components/schemas/Tag" }
    LookupKeys:
      name: lookup_keys
      in: query
      description: Repeat the parameter for each key.
      schema: { $ref: "#/components/schemas/LookupKeys" }
      style: form
      explode: true
    Properties:
      name: properties
      in: query
      description: User properties, each a parameter of its own, named `prop.NAME`.
      schema: { $ref: "#/components/schemas/PropertyParameters" }
      style: form
      explode: true
      example: { prop.region: eu }
    Delay:
      name: delay
      in: query
      description: Holds the message back for this long. Excludes `deliver_at` and `delay_level`.
      schema: { $ref: "#/components/schemas/Duration" }
    DeliverAt:
      name: deliver_at
      in: query
      schema: { $ref: "#/components/schemas/DeliverAt" }
    DelayLevel:
      name: delay_level
      in: query
      schema: { $ref: "#/components/schemas/DelayLevel" }
    KeyFrom:
      name: key_from
      in: query
      description: Where to find each message's `key`.
      schema: { $ref: "#/components/schemas/Source" }
    TagFrom:
      name: tag_from
      in: query
      description: Where to find each message's `tag`.
      schema: { $ref: "#/components/schemas/Source" }
    IdempotencyKeyFrom:
      name: idempotency_key_from
      in: query
      description: Where to find each message's idempotency key.
      schema: { $ref: "#/components/schemas/Source" }
    LookupKeysFrom:
      name: lookup_keys_from
      in: query
      description: Where to find each message's `lookup_keys`. It may point to a list.
      schema: { $ref: "#/components/schemas/Source" }
    OnMissing:
      name: on_missing
      in: query
      description: With `omit`, a field that a `*_from` option does not find is left out. The default is the gateway's `--on-missing`, or else `refuse`.
      schema: { $ref: "#/components/schemas/OnMissing" }
    KeepHeaders:
      name: keep_headers
      in: query
      description: Request headers, separated by commas, that become properties with their names in lower case. `Authorization`, `Proxy-Authorization` and `Cookie` are refused.
      schema: { type: string, pattern: "^[A-Za-z0-9_.-]+(,[A-Za-z0-9_.-]+)*$", examples: [X-Hub-Signature-256] }
    Timeout:
      name: timeout
      in: query
      description: The time limit of the request, or of each message of a stream, from 1ms to 5m. The default is `--send-timeout`.
      schema: { $ref: "#/components/schemas/Duration" }
    Ack:
      name: ack
      in: query
      description: |
        With `stored` the reply waits for the broker. With `queued` it is a 202 once the messages are in memory,
        where a crash can lose them. With `spooled` it is a 202 once they are on the gateway's disk, from where they
        are delivered at least once. The default is the gateway's `--ack`, which is `stored` unless it is set.
      schema: { $ref: "#/components/schemas/Ack" }
    WhenDown:
      name: when_down
      in: query
      description: With `reject` a message whose brokers are down gets a 503 at once. The default is the gateway's `--when-down`.
      schema: { $ref: "#/components/schemas/WhenDown" }
    OnUnknown:
      name: on_unknown
      in: query
      description: With `resend` a message that may have been stored is sent again, which may store a second copy. The default is the gateway's `--on-unknown`.
      schema: { $ref: "#/components/schemas/OnUnknown" }
    Reply:
      name: reply
      in: query
      description: With `none` a 200 or 202 has no body and no Content-Type. Leave it out in a generated client, which expects both.
      schema: { $ref: "#/components/schemas/Reply" }
    OnInvalid:
      name: on_invalid
      in: query
      description: |
        With `stop` an invalid message refuses its request, or ends its stream. With `skip` a batch or stream goes on without it.
        With `divert` its bytes go to the gateway's `--invalid-topic`. The default is the gateway's `--on-invalid`, or else `stop`.
      schema: { $ref: "#/components/schemas/OnInvalid" }
    ContentEncoding:
      name: Content-Encoding
      in: header
      description: How the body is compressed. Size limits apply after decompression.
      schema: { $ref: "#/components/schemas/ContentEncoding" }
    Traceparent:
      name: traceparent
      in: header
      description: W3C trace context, passed on as the property of the same name. An invalid one is dropped, and never refused.
      schema: { type: string }
    Tracestate:
      name: tracestate
      in: header
      description: Passed on with a valid `traceparent` header, and otherwise dropped.
      schema: { type: string }
  responses:
    Batch:
      description: Every message is stored, skipped or diverted. A 202 has queued or spooled instead of stored.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/BatchReply" }
          example:
            results:
              - { state: stored, id: 7F0000012A3B5C8D1E4F00000001002A, topic: orders, partition: 5, offset: 1207, replayed: true }
              - { state: stored, id: 7F0000012A3B5C8D1E4F00000001002B, topic: orders, partition: 6, offset: 988 }
    Stream:
      description: Every line is stored, skipped or diverted. A 202 has queued or spooled instead of stored. With `reply=each`, check each line's answer.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/StreamReply" }
          example: { stored: 2, skipped: 0, failures: [] }
        application/x-ndjson:
          schema: { type: string, description: "With `reply=each`: a `Result` on each line, and a `StreamEnd` on the last." }
    Transaction:
      description: The transaction's state.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/TransactionReply" }
          example: { state: committed, id: 5D41402ABC4B2A76B971000000019D91, topic: orders, transaction: order-7 }
    Topic:
      description: The topic as this sidecar sees it.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Topic" }
          example:
            topic: orders
            partitions:
              - { partition: 0, broker: broker-a, queue: 0, writable: true, pending: 0 }
            limits:
              max_pending: 1000
              max_pending_across_partitions: 50000
              max_pending_bytes: 67108864
              max_message_bytes: 4194304
              send_timeout_seconds: 10
              when_full: reject
            route: { source: nameserver, age_seconds: 4.2 }
            layout: 1893456000000
    ChangedTopic:
      description: The topic after the change. `shared` says whether the change reached all sidecars.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/ChangedTopic" }
    Healthy:
      description: The check passed.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Health" }
    Problem:
      description: The request failed.
      content:
        application/problem+json:
          schema: { $ref: "#/components/schemas/Problem" }
          example:
            title: Bad Request
            status: 400
            code: invalid_request
            detail: "messages[17].delay_level: must be at least 1"
            retryable: false
            outcome: not_stored
            errors:
              - { field: "messages[17].delay_level", detail: must be at least 1 }
    Unauthorized:
      description: The token is missing, wrong or revoked.
      headers:
        WWW-Authenticate:
          required: true
          description: The schemes that can carry a token.
          schema: { type: string }
      content:
        application/problem+json:
          schema: { $ref: "#/components/schemas/Problem" }
    RetryLater:
      description: The request failed, and may succeed later.
      headers:
        Retry-After:
          required: true
          description: Seconds to wait before trying again.
          schema: { type: integer, minimum: 1 }
      content:
        application/problem+json:
          schema: { $ref: "#/components/schemas/Problem" }
          examples:
            message:
              summary: Nothing was stored
              value: { title: Service Unavailable, status: 503, code: topic_paused, detail: the topic is paused, retryable: true, outcome: not_stored }
            stream:
              summary: A stream stopped early
              value:
                title: Service Unavailable
                status: 503
                code: broker_busy
                detail: broker-a is busy
                retryable: true
                outcome: partial
                stored: 40
                skipped: 0
                failures:
                  - line: 41
                    state: failed
                    error: { title: Service Unavailable, status: 503, code: broker_busy, detail: broker-a is busy, retryable: true, outcome: not_stored }
                next_line: 42
  schemas:
    Duration:
      type: string
      description: A number and its unit, such as `500ms`, `90s`, `1h30m` or `7d`. A day is 24 hours.
      pattern: "^([0-9]+(\\.[0-9]+)?(ms|s|m|h|d))+$"
    Key:
      type: string
      description: Decides the partition. Messages with one key keep their order.
      minLength: 1
      examples: [order-7]
    PartitionIndex:
      type: integer
      format: int32
      description: The partition's number, in place of `key`.
      minimum: 0
    Tag:
      type: string
      description: The tag that consumers filter by.
      minLength: 1
      examples: [paid]
    LookupKeys:
      type: array
      description: Keys that the broker indexes the message by.
      items: { type: string, pattern: "^[^ ]+$" }
    PropertyParameters:
      type: object
      propertyNames: { pattern: "^prop\\..+" }
      additionalProperties: { type: string, minLength: 1 }
    DeliverAt:
      type: string
      format: date-time
      description: Holds the message back until this time. Needs RocketMQ 5 or Pulsar.
    DelayLevel:
      type: integer
      description: Holds the message back by one of the broker's delay levels. There are 18 by default.
      minimum: 1
    IdempotencyKey:
      type: string
      description: |
        Names one message of a topic, and decides its id. Within the idempotency window, a repeat
        gets the first result with `replayed`. Another payload or `key` is `idempotency_mismatch`.
      minLength: 1
      examples: [order-7-paid]
    TransactionID:
      type: string
      description: The caller's name for one transaction of a topic. It decides the message's id. It cannot be `.` or `..`.
      pattern: "^[A-Za-z0-9_.:-]+$"
      maxLength: 128
      examples: [order-7]
    Source:
      type: string
      description: A JSON Pointer into the payload, such as `/order/id`, or `header:NAME`. `on_missing` says what happens if nothing is there.
      pattern: "^(/|header:.)"
    Ack: { type: string, enum: [stored, queued, spooled] }
    WhenDown: { type: string, enum: [wait, reject] }
    OnUnknown: { type: string, enum: [fail, resend] }
    Reply: { type: string, enum: [full, none], default: full }
    OnInvalid: { type: string, enum: [stop, skip, divert] }
    OnMissing: { type: string, enum: [refuse, omit] }
    ContentEncoding: { type: string, enum: [gzip, zstd] }
    CloudEvent:
      type: object
      description: A CloudEvent in structured mode. The whole of it is the payload.
      required: [specversion, id, source, type]
      properties:
        specversion: { type: string }
        id: { type: string }
        source: { type: string }
        type: { type: string }
        partitionkey: { $ref: "#/components/schemas/Key" }
      examples:
        - { specversion: "1.0", id: order-7-paid, source: /checkout, type: order.paid, partitionkey: order-7, data: { order: 7 } }
    Batch:
      type: object
      required: [messages]
      additionalProperties: false
      properties:
        messages:
          type: array
          maxItems: 1000
          items: { $ref: "#/components/schemas/Message" }
      examples:
        - messages:
            - { json: { order: 7 }, key: order-7, tag: paid, properties: { region: eu }, idempotency_key: order-7-paid }
            - { text: remind, lookup_keys: [order-8], delay: 30s }
    Message:
      type: object
      description: |
        Has exactly one of `text`, `json` and `base64`, at most one of `key` and `partition`,
        and at most one of `delay`, `deliver_at` and `delay_level`.
      additionalProperties: false
      properties:
        text: { type: string, minLength: 1, description: The payload as UTF-8. }
        json: { description: "The payload: any JSON value, stored with its bytes untouched." }
        base64:
          type: string
          description: The payload, in the standard or URL alphabet, padded or not.
          pattern: "^[A-Za-z0-9+/_-]+={0,2}$"
        key: { $ref: "#/components/schemas/Key" }
        partition: { $ref: "#/components/schemas/PartitionIndex" }
        tag: { $ref: "#/components/schemas/Tag" }
        lookup_keys: { $ref: "#/components/schemas/LookupKeys" }
        properties:
          type: object
          description: User properties. The broker's and the gateway's own names, such as `TAGS`, are refused.
          propertyNames: { minLength: 1 }
          additionalProperties: { type: string, minLength: 1 }
        delay: { $ref: "#/components/schemas/Duration" }
        deliver_at: { $ref: "#/components/schemas/DeliverAt" }
        delay_level: { $ref: "#/components/schemas/DelayLevel" }
        idempotency_key: { $ref: "#/components/schemas/IdempotencyKey" }
    Result:
      type: object
      description: The result of one message.
      required: [state]
      properties:
        line: { $ref: "#/components/schemas/Line" }
        state:
          type: string
          description: |
            More may be added: `stored`, `scheduled` for a delayed message, `queued` or `spooled`. In a batch or stream
            also `failed` (it never appears), `unknown` (it may) and `skipped` (it was invalid), each with `error`.
            `diverted` is an invalid message whose bytes are in `topic`, the invalid topic; `error` says why.
            A transaction is `prepared`, `committed`, `rolled_back` or `unknown`. A recall is `recall_requested`.
        id: { type: string, minLength: 1, description: The id that consumers see (UNIQ_KEY or Pulsar's GATEWAY_ID). }
        topic: { type: string }
        transaction: { type: string, description: "The caller's ID. A transaction's reply does not say where the message is." }
        partition:
          type: integer
          minimum: 0
          description: An index into the topic's queues, sorted by broker name and queue id. Absent while queued or spooled, and from a replay whose queue has left the layout.
        broker: { type: string, description: Optional. }
        queue: { type: integer, minimum: 0, description: Optional. Pulsar has none. }
        message_id:
          type: string
          description: "Optional. Pulsar's `ledger:entry:partition:batch_index`, with -1 where it has none. A message that the broker confirmed as a repeat has none."
        offset: { type: integer, format: int64, minimum: 0, description: "Optional. Absent for a scheduled message, or if the broker gave none." }
        deliver_at: { type: string, format: date-time, description: When a scheduled message is due. }
        recall: { type: string, description: "The handle that withdraws a scheduled message, if its broker gave one." }
        unconfirmed:
          type: string
          enum: [flush, replica]
          description: The broker stored the message, but could not confirm this step.
        replayed: { type: boolean, description: This is the result of an earlier send with the same idempotency key. }
        error: { $ref: "#/components/schemas/Problem" }
    MessageReply:
      allOf:
        - $ref: "#/components/schemas/Result"
        - { type: object, required: [id, topic] }
    TransactionReply:
      allOf:
        - $ref: "#/components/schemas/Result"
        - { type: object, required: [id, topic, transaction] }
    BatchReply:
      type: object
      required: [results]
      properties:
        results: { $ref: "#/components/schemas/Results" }
        errors_omitted: { $ref: "#/components/schemas/ErrorsOmitted" }
    StreamReply:
      type: object
      required: [stored, skipped, failures]
      properties:
        stored: { $ref: "#/components/schemas/StoredLines" }
        queued: { $ref: "#/components/schemas/QueuedLines" }
        spooled: { $ref: "#/components/schemas/SpooledLines" }
        replayed: { $ref: "#/components/schemas/ReplayedLines" }
        skipped: { $ref: "#/components/schemas/SkippedLines" }
        diverted: { $ref: "#/components/schemas/DivertedLines" }
        failures: { $ref: "#/components/schemas/Failures" }
        next_line: { $ref: "#/components/schemas/NextLine" }
        errors_omitted: { $ref: "#/components/schemas/ErrorsOmitted" }
    StreamEnd:
      description: The last line of a reply with `reply=each`. It has `error` and `next_line` if the stream stopped early.
      allOf:
        - $ref: "#/components/schemas/StreamReply"
        - type: object
          required: [state]
          properties:
            state: { type: string, enum: [end] }
            error: { $ref: "#/components/schemas/Problem" }
    ErrorsOmitted:
      type: integer
      format: int64
      minimum: 1
      description: |
        How many errors the reply does not list. It lists at most 20 for a message, and 1,000 in all.
        In a message's `error` this counts that message's; at the top of a reply it counts those of all messages.
    Results:
      type: array
      description: A batch's results, in request order.
      items: { $ref: "#/components/schemas/Result" }
    Failures:
      type: array
      description: A stream's failed and unknown lines, and its first 1,000 skipped ones, in order.
      items: { $ref: "#/components/schemas/Result" }
    StoredLines: { type: integer, format: int64, minimum: 0, description: "A stream's stored lines, scheduled and replayed ones included." }
    QueuedLines: { type: integer, format: int64, minimum: 0, description: A stream's lines accepted under `ack=queued`. }
    SpooledLines: { type: integer, format: int64, minimum: 0, description: A stream's lines written to disk under `ack=spooled`. }
    ReplayedLines: { type: integer, format: int64, minimum: 0, description: A stream's lines that an earlier send had stored. }
    SkippedLines: { type: integer, format: int64, minimum: 0, description: A stream's invalid lines under `on_invalid=skip`. }
    DivertedLines: { type: integer, format: int64, minimum: 0, description: A stream's invalid lines under `on_invalid=divert`. }
    Line: { type: integer, format: int64, minimum: 1, description: "A place in a stream, from 1." }
    NextLine: { type: integer, format: int64, minimum: 1, description: "If a stream stopped early, the first line not accepted." }
    TopicList:
      type: object
      required: [topics]
      properties:
        topics:
          type: array
          items: { $ref: "#/components/schemas/TopicSummary" }
    TopicSummary:
      type: object
      description: Counts a topic's messages since it came into use.
      required: [topic, partitions, pending, stored, not_stored, unknown]
      properties:
        topic: { type: string }
        partitions: { type: integer, minimum: 0 }
        pending: { type: integer, minimum: 0 }
        stored: { type: integer, format: int64, minimum: 0 }
        not_stored: { type: integer, format: int64, minimum: 0 }
        unknown: { type: integer, format: int64, minimum: 0 }
        last_error: { $ref: "#/components/schemas/LastError" }
    LastError:
      type: object
      required: [code, detail, at]
      properties:
        code: { $ref: "#/components/schemas/Code" }
        detail: { type: string }
        at: { type: string, format: date-time }
    Topic:
      type: object
      required: [topic, partitions, limits, route, layout]
      properties:
        topic: { type: string }
        partitions:
          type: array
          items: { $ref: "#/components/schemas/Partition" }
        limits: { $ref: "#/components/schemas/Limits" }
        route: { $ref: "#/components/schemas/Route" }
        layout:
          type: integer
          format: int64
          description: The version of the list of partitions that keys hash over. It only grows.
        paused_until: { type: string, format: date-time, description: Present while the topic is paused. }
        key_partition: { type: integer, minimum: 0, description: Present if a key was given. }
        shared:
          type: boolean
          description: After a refresh, pause or resume, whether the change reached Redis and so all sidecars.
        spool: { $ref: "#/components/schemas/Spool" }
    Spool:
      type: object
      description: What this sidecar has on disk for the topic. Present if the sidecar has a spool.
      required: [messages, oldest_seconds, bytes, dead_letters]
      properties:
        messages: { type: integer, format: int64, minimum: 0, description: Messages that wait for delivery. }
        oldest_seconds: { type: number, minimum: 0, description: The age of the first of them. }
        bytes: { type: integer, format: int64, minimum: 0, description: "The size of the topic's files, dead letters included." }
        dead_letters: { type: integer, format: int64, minimum: 0 }
        last_error: { $ref: "#/components/schemas/LastError" }
    ChangedTopic:
      allOf:
        - $ref: "#/components/schemas/Topic"
        - { type: object, required: [shared] }
    Partition:
      type: object
      required: [partition, broker, queue, writable, pending]
      properties:
        partition: { type: integer, minimum: 0 }
        broker: { type: string }
        queue: { type: integer, minimum: 0 }
        writable: { type: boolean }
        pending: { type: integer, minimum: 0, description: Messages that this sidecar has accepted and that have no result yet. }
    Limits:
      type: object
      description: The current limits, named after their settings.
      required:
        - max_pending
        - max_pending_across_partitions
        - max_pending_bytes
        - max_message_bytes
        - send_timeout_seconds
        - when_full
      properties:
        max_pending: { type: integer, minimum: 1 }
        max_pending_across_partitions: { type: integer, minimum: 1 }
        max_pending_bytes: { type: integer, format: int64, minimum: 1 }
        max_message_bytes: { type: integer, minimum: 1 }
        send_timeout_seconds: { type: number, minimum: 0 }
        when_full: { type: string, enum: [reject, wait] }
    Route:
      type: object
      required: [source, age_seconds]
      properties:
        source: { type: string, enum: [nameserver, redis, template] }
        age_seconds: { type: number, minimum: 0 }
    Health:
      type: object
      required: [status]
      properties:
        status: { type: string, examples: [ok] }
    Problem:
      type: object
      description: Problem details, as in RFC 9457. A batch or stream that had begun adds the fields of its reply.
      required: [title, status, code, detail, retryable, outcome]
      properties:
        title: { type: string, description: The name of the HTTP status. }
        status: { type: integer }
        code: { $ref: "#/components/schemas/Code" }
        detail: { type: string, minLength: 1, description: "The cause and the fix, for people." }
        retryable: { type: boolean, description: Whether the same request may succeed later. }
        outcome:
          type: string
          enum: [not_stored, unknown, partial]
          description: |
            `not_stored` is a promise that the message never appears. After `unknown` a retry may duplicate it.
            `partial` means that some messages of a batch or stream were stored, and the rest never appear.
        id: { type: string, description: "The message's id, once it has been given one." }
        errors:
          type: array
          description: The wrong fields of bad input.
          items: { $ref: "#/components/schemas/FieldError" }
        errors_omitted: { $ref: "#/components/schemas/ErrorsOmitted" }
        results: { $ref: "#/components/schemas/Results" }
        stored: { $ref: "#/components/schemas/StoredLines" }
        queued: { $ref: "#/components/schemas/QueuedLines" }
        spooled: { $ref: "#/components/schemas/SpooledLines" }
        replayed: { $ref: "#/components/schemas/ReplayedLines" }
        skipped: { $ref: "#/components/schemas/SkippedLines" }
        diverted: { $ref: "#/components/schemas/DivertedLines" }
        failures: { $ref: "#/components/schemas/Failures" }
        next_line: { $ref: "#/components/schemas/NextLine" }
    FieldError:
      type: object
      required: [field, detail]
      properties:
        line: { $ref: "#/components/schemas/Line" }
        field: { type: string, minLength: 1, examples: [tag, "messages[17].tag"] }
        detail: { type: string, minLength: 1 }
    Code:
      type: string
      description: The kind of failure. More may be added; for an unfamiliar code, use `retryable` and `outcome`.
      examples:
        - invalid_request
        - unsupported_by_broker
        - unauthorized
        - forbidden
        - topic_not_found
        - not_found
        - method_not_allowed
        - request_timeout
        - idempotency_in_progress
        - transaction_not_found
        - transaction_decided
        - too_late
        - too_large
        - unsupported_media_type
        - idempotency_mismatch
        - broker_rejected
        - partition_full
        - topic_full
        - memory_full
        - too_many_topics
        - rate_limited
        - spool_full
        - internal
        - broker_denied
        - nameserver_unreachable
        - broker_unreachable
        - broker_busy
        - partition_unavailable
        - deadline_exceeded
        - topic_paused
        - predecessor_failed
        - spool_unavailable
        - behind_spool
        - shutting_down
        - outcome_unknown
