# Answers over HTTP from the checkpoints of the workers in driftd.yml, whose configuration it shares.
# To ask for a token, and to turn the page on, put DRIFTD_SERVE_TOKEN in the Secret called driftd.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: driftd-serve
spec:
  replicas: 2
  selector:
    matchLabels: {app: driftd-serve}
  template:
    metadata:
      labels: {app: driftd-serve}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: driftd
          image: driftd:0.3.0
          args: [serve, --config, /etc/driftd/driftd.toml, --host, 0.0.0.0]
          envFrom:
            - secretRef: {name: driftd, optional: true}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 6Gi}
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
  name: driftd-serve
  labels: {app: driftd-serve}
spec:
  selector: {app: driftd-serve}
  ports:
    - {name: http, port: 8080, targetPort: http}
