# docker compose -f deploy/compose.yml up --build, then open http://localhost:3000
name: driftd

x-driftd: &driftd
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    DRIFTD_BROKERS: kafka:9092

services:
  kafka:
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:9092 --create --if-not-exists --topic readings --partitions 4
      interval: 15s
      timeout: 30s
      retries: 10

  feeder:
    <<: *driftd
    entrypoint: [sh, -c]
    command:
      - >-
        driftd simulate rotating --keys 20 --label-delay 50 --length 100000000
        | driftd produce - --topic readings --key key --rate 400
    depends_on:
      kafka: {condition: service_healthy}

  driftd:
    <<: *driftd
    command: consume --topic readings --key key --id id --output-topic predictions
    restart: on-failure
    stop_grace_period: 2m  # time for the last checkpoint
    deploy:
      replicas: 2
    depends_on:
      kafka: {condition: service_healthy}

  snapshots:  # one an hour, and the newest 48 are kept
    <<: *driftd
    init: true
    entrypoint: [sh, -c]
    command:
      - while sleep 3600; do sh snapshot.sh snapshots 48 --topic readings; done
    restart: on-failure
    volumes:
      - snapshots:/home/driftd/snapshots

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus:/etc/prometheus:ro
    ports:
      - 127.0.0.1:9090:9090

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /var/lib/grafana/dashboards/dashboard.json
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboard.json:/var/lib/grafana/dashboards/dashboard.json:ro
    ports:
      - 127.0.0.1:3000:3000

volumes:
  snapshots:
