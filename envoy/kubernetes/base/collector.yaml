# Every key is described in docs/collector.md.
listen:
  grpc: 0.0.0.0:4317
  http: 0.0.0.0:4318
  admin: 0.0.0.0:9464
  # A Service balances connections, not requests. Senders reconnect this often, which gives new replicas their share.
  max_connection_age: 2m
forward:
  url: http://otel-collector.observability.svc.cluster.local:4317 # CHANGE
# A request here that has no record counts as having bypassed the filter, which an alert watches.
mcp_paths: [/mcp] # CHANGE
pseudonyms:
  key_file: /etc/mcp-identity/secret/key
limits:
  # For requests in flight. Keep it at no more than half of the container's memory limit.
  memory: 256MiB
spool:
  # Used only by the spool overlay, which names the folder.
  max_size: 8GiB
metrics:
  # The series that name clients are served without a token. The NetworkPolicy limits who can read them.
  public: true
