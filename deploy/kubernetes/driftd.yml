# State lives in the changelog topic, so workers need no volume: past --max-keys, cold keys are copied to the
# container's own disk, and may be lost at any time. Run up to one for each partition.
apiVersion: v1
kind: ConfigMap
metadata:
  name: driftd
data:
  driftd.toml: |
    brokers = "kafka:9092"
    topic = "readings"
    output-topic = "predictions"
    key = "@key"
    log-format = "json"
    properties = "/etc/driftd/client.properties"
  client.properties: |
    # For SASL, put KAFKA_PASSWORD in a Secret called driftd, and uncomment:
    # security.protocol=SASL_SSL
    # sasl.mechanism=SCRAM-SHA-256
    # sasl.username=driftd
    # sasl.password=${KAFKA_PASSWORD}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: driftd
spec:
  replicas: 2
  selector:
    matchLabels: {app: driftd}
  template:
    metadata:
      labels: {app: driftd}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      terminationGracePeriodSeconds: 120  # time for the last checkpoint
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: driftd
          image: driftd:0.3.0
          args: [consume, --config, /etc/driftd/driftd.toml]
          envFrom:
            - secretRef: {name: driftd, optional: true}
          ports:
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 6Gi}  # --max-keys keys, and as much again during a restore
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/driftd, readOnly: true}
      volumes:
        - name: config
          configMap: {name: driftd}
---
apiVersion: v1
kind: Service
metadata:
  name: driftd
  labels: {app: driftd}
spec:
  clusterIP: None
  publishNotReadyAddresses: true  # a restoring worker still has metrics
  selector: {app: driftd}
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
