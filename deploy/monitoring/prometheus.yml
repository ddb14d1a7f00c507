# For the Compose cluster.
global:
  scrape_interval: 10s
  evaluation_interval: 10s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: perdure
    static_configs:
      - targets: ["n1:8080", "n2:8080", "n3:8080"]
