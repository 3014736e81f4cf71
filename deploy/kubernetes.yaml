# One server. It starts once the Secret `rocketmq` exists: docs/deploy.md says how to make it.
apiVersion: v1
kind: Service
metadata:
  name: rocketmq
  labels: { app.kubernetes.io/name: rocketmq }
spec:
  clusterIP: None
  selector: { app.kubernetes.io/name: rocketmq }
  ports:
    - { name: namesrv, port: 9876 }
    - { name: broker, port: 10911 }
    - { name: broker-fast, port: 10909 }
    - { name: grpc, port: 8081 }
    - { name: metrics, port: 5557 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: rocketmq
  labels: { app.kubernetes.io/name: rocketmq }
spec:
  serviceName: rocketmq
  # A second pod would be a second server, with other messages.
  replicas: 1
  selector:
    matchLabels: { app.kubernetes.io/name: rocketmq }
  template:
    metadata:
      labels: { app.kubernetes.io/name: rocketmq }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "5557" }
    spec:
      automountServiceAccountToken: false
      # Their variables would begin with ROCKETMQ_ too.
      enableServiceLinks: false
      # SIGTERM drains the server, which gives itself 45 s.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: rocketmq
          # Build deploy/Dockerfile, and name your registry here.
          image: registry.example.com/rocketmq:0.0.1
          args: [serve, --config, /etc/rocketmq/broker.conf, --data, /data/store, --bind, 0.0.0.0]
          env:
            - { name: ROCKETMQ_HEALTH_BIND_ADDR, value: "0.0.0.0:5558" }
            - { name: ROCKETMQ_METRICS_EXPORTER, value: prometheus }
            - { name: ROCKETMQ_METRICS_BIND_ADDR, value: "0.0.0.0:5557" }
          ports:
            - { name: namesrv, containerPort: 9876 }
            - { name: broker, containerPort: 10911 }
            - { name: broker-fast, containerPort: 10909 }
            - { name: grpc, containerPort: 8081 }
            - { name: metrics, containerPort: 5557 }
            - { name: probes, containerPort: 5558 }
          # /livez answers during recovery too, so a long one needs no startup probe.
          livenessProbe:
            httpGet: { path: /livez, port: probes }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: probes }
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            # The page cache counts against this, and serves the consumers that are behind.
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: settings, mountPath: /etc/rocketmq, readOnly: true }
      volumes:
        - name: settings
          secret: { secretName: rocketmq, defaultMode: 288 } # 0440
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
---
# The probes' port also has /drainz, which stops the server. The kubelet reaches it regardless.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: rocketmq
  labels: { app.kubernetes.io/name: rocketmq }
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: rocketmq }
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: namesrv }, { port: broker }, { port: broker-fast }, { port: grpc }, { port: metrics }]
