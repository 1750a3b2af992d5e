# The gateway as a native sidecar (Kubernetes 1.29 or later): it starts before the application,
# and is stopped only once the application has exited. Replace both images with your own.
#
# A StatefulSet gives each pod a volume that outlives it, so a new pod delivers what the old one
# had spooled. Without ack=spooled, use a Deployment and leave out the spool.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: shop
spec:
  serviceName: shop
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: shop }
  template:
    metadata:
      labels: { app: shop }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "7081"
    spec:
      # 30 s for the application, and then the gateway's drain and its last replies.
      terminationGracePeriodSeconds: 60
      # The image's group, so that the gateway may write to the volume.
      securityContext: { fsGroup: 65532, fsGroupChangePolicy: OnRootMismatch }
      initContainers:
        - name: gateway
          image: mqgateway:1
          restartPolicy: Always
          args: [serve]
          env:
            - { name: GATEWAY_NAMESERVER, value: "rocketmq-nameserver:9876" }
            - { name: GATEWAY_CLUSTER_ID, value: production }
            - { name: GATEWAY_REDIS, value: "redis://gateway@redis:6379" }
            - { name: GATEWAY_REDIS_PASSWORD_FILE, value: /etc/gateway/redis-password }
            - { name: GATEWAY_AUTO_CREATE, value: "false" }
            - { name: GATEWAY_OPS_LISTEN, value: ":7081" }
            - { name: GATEWAY_DRAIN_TIMEOUT, value: 20s }
            - { name: GATEWAY_SPOOL_DIR, value: /var/lib/gateway/spool }
            - { name: GATEWAY_SPOOL_MAX_BYTES, value: 1GiB }
          ports:
            - { name: gateway-ops, containerPort: 7081 }
          # /healthz, so that the application starts even while RocketMQ is down.
          startupProbe:
            httpGet: { path: /healthz, port: gateway-ops }
            periodSeconds: 1
            failureThreshold: 30
          livenessProbe:
            httpGet: { path: /healthz, port: gateway-ops }
            timeoutSeconds: 3
          # This decides whether the whole pod is ready. It passes in an outage, while the spool has room.
          readinessProbe:
            httpGet: { path: /readyz, port: gateway-ops }
            periodSeconds: 5
            timeoutSeconds: 2
          resources:
            requests: { cpu: 100m, memory: 64Mi }
            limits: { memory: 256Mi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: gateway-spool, mountPath: /var/lib/gateway }
            # Without subPath, so that a changed secret reaches the running gateway.
            - { name: gateway-secrets, mountPath: /etc/gateway, readOnly: true }
      containers:
        - name: shop
          image: shop:1
          env:
            - { name: MQGATEWAY_URL, value: "http://127.0.0.1:7080" }
      volumes:
        - name: gateway-secrets
          secret: { secretName: gateway }
  # Scaling down keeps a pod's volume. Its messages wait there until that pod returns, or you run `gateway spool drain` on it.
  volumeClaimTemplates:
    - metadata: { name: gateway-spool }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 2Gi }
