apiVersion: 1
providers:
  - { name: perdure, type: file, options: { path: /etc/grafana/dashboards } }
