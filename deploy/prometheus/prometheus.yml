global:
  scrape_interval: 5s
  evaluation_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: driftd
    # Finds every replica of the compose service.
    dns_sd_configs:
      - names: [driftd]
        type: A
        port: 9464
        refresh_interval: 5s
