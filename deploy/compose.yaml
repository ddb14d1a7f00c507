# Three nodes on one machine. `make cluster` builds the image, makes the key and starts them.
name: perdure

x-node: &node
  image: perdure:local
  pull_policy: never
  restart: unless-stopped
  stop_grace_period: 30s
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  secrets: [cluster-key]

x-settings: &settings
  PERDURE_PEER_LISTEN: 0.0.0.0:7700
  PERDURE_GOSSIP_LISTEN: 0.0.0.0:7946
  PERDURE_JOIN: n1:7946,n2:7946,n3:7946
  PERDURE_BOOTSTRAP_EXPECT: "3"
  PERDURE_CLUSTER_KEY_FILE: /run/secrets/cluster-key
  # The names by which other containers in this network reach the nodes.
  PERDURE_ALLOWED_HOSTS: n1,n2,n3
  # Only for ports that are published on loopback. Turn authentication on before you publish them more widely.
  PERDURE_INSECURE_NO_AUTH: "true"

services:
  n1:
    <<: *node
    environment: { <<: *settings, PERDURE_NODE_NAME: n1 }
    ports: ["127.0.0.1:${N1_PORT:-8080}:8080"]
    volumes: ["n1:/data"]
  n2:
    <<: *node
    environment: { <<: *settings, PERDURE_NODE_NAME: n2 }
    ports: ["127.0.0.1:${N2_PORT:-8081}:8080"]
    volumes: ["n2:/data"]
  n3:
    <<: *node
    environment: { <<: *settings, PERDURE_NODE_NAME: n3 }
    ports: ["127.0.0.1:${N3_PORT:-8082}:8080"]
    volumes: ["n3:/data"]

  # These two start only with COMPOSE_PROFILES=monitoring, and keep nothing once they are removed.
  prometheus:
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    volumes:
      - ./monitoring/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
  grafana:
    profiles: [monitoring]
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/perdure.json
    volumes:
      - ./monitoring/grafana-datasources.yml:/etc/grafana/provisioning/datasources/perdure.yml:ro
      - ./monitoring/grafana-providers.yml:/etc/grafana/provisioning/dashboards/perdure.yml:ro
      - ./monitoring/grafana-dashboard.json:/etc/grafana/dashboards/perdure.json:ro

volumes:
  n1:
  n2:
  n3:

secrets:
  cluster-key:
    file: secrets/cluster.key
