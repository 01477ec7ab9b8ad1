apiVersion: 1
providers:
  - name: driftd
    type: file
    options:
      path: /var/lib/grafana/dashboards
