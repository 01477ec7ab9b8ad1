# A snapshot every hour, of which the newest 48 are kept. It uses the ConfigMap and the Secret of driftd.yml.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: driftd-snapshots
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}  # 49 times the size of a snapshot
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: driftd-snapshots
spec:
  schedule: "0 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: 3000
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            fsGroup: 10001
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: snapshot
              image: driftd:0.3.0
              command: [sh, snapshot.sh, /snapshots, "48", --config, /etc/driftd/driftd.toml]
              envFrom:
                - secretRef: {name: driftd, optional: true}
              resources:
                requests: {cpu: 200m, memory: 512Mi}
                limits: {memory: 2Gi}  # the changelog is copied to the container's disk, and not to memory
              securityContext:
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: config, mountPath: /etc/driftd, readOnly: true}
                - {name: snapshots, mountPath: /snapshots}
          volumes:
            - name: config
              configMap: {name: driftd}
            - name: snapshots
              persistentVolumeClaim: {claimName: driftd-snapshots}
