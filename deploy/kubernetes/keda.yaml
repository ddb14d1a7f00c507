# Scales the Deployment orders-worker, from zero, on the backlog of the hub "orders". NOT RUN ON A KUBERNETES CLUSTER.
# It needs KEDA, and a Prometheus that scrapes /metrics on every Perdure pod.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: orders-worker
spec:
  scaleTargetRef:
    name: orders-worker
  minReplicaCount: 0
  maxReplicaCount: 20
  pollingInterval: 10
  # Seconds with no work before the last worker stops.
  cooldownPeriod: 300
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring:9090
        # Every node reports the whole cluster, hence max. Running items count, so that a busy worker is not stopped.
        query: sum(max by (queue) (perdure_backlog_items{scheduler="default", hub="orders"} + perdure_running_items))
        # Items for each worker.
        threshold: "100"
        # The gauge is there at zero too, so no answer means that scraping is broken, not that there is no work.
        ignoreNullValues: "false"
