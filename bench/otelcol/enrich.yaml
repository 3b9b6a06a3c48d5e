# The OpenTelemetry Collector's nearest equivalent of `mcp-identity serve`, set up to be as cheap as we can make it.
# It does less: it knows only the load's own client names, sanitises nothing, and keeps no client metrics.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 127.0.0.1:${env:RECEIVE_PORT}
        max_recv_msg_size_mib: 64

processors:
  transform:
    error_mode: propagate
    trace_statements:
      - context: span
        conditions:
          - span.attributes["mcp.record"] != nil
        statements:
          # Issuer, subject and tenant are replaced in the cache, where there are fewer keys to search.
          - set(span.cache, ParseJSON(span.attributes["mcp.record"]))
          - set(span.name, Concat([span.cache["mcp.method.name"], span.cache["gen_ai.tool.name"]], " "))
          - set(span.cache["user_pid"], Concat([span.cache["mcp.auth.issuer"], span.cache["mcp.auth.subject"]], "|"))
          - set(span.cache["account_pid"], span.cache["mcp.auth.tenant"])
          - set(span.cache["mcp.client.family"], "other")
          - set(span.cache["mcp.client.family"], "claude-code") where span.cache["mcp.client.name"] == "claude-code"
          - set(span.cache["mcp.client.family"], "cursor") where span.cache["mcp.client.name"] == "Cursor"
          - set(span.cache["mcp.client.family"], "vscode") where span.cache["mcp.client.name"] == "Visual Studio Code"
          - set(span.cache["mcp.client.family"], "codex") where span.cache["mcp.client.name"] == "codex-mcp-client"
          - set(span.cache["mcp.client.family"], "chatgpt") where span.cache["mcp.client.name"] == "openai-mcp"
          - set(span.cache["mcp.client.family"], "sdk") where span.cache["mcp.client.name"] == "python-httpx"
          - delete_key(span.cache, "mcp.auth.issuer")
          - delete_key(span.cache, "mcp.auth.subject")
          - delete_key(span.cache, "mcp.auth.tenant")
          - delete_key(span.attributes, "mcp.record")
          - delete_key(span.attributes, "peer.address")
          - merge_maps(span.attributes, span.cache, "upsert")
  redaction:
    allow_all_keys: true
    blocked_key_patterns: ["^user_pid$", "^account_pid$"]
    hash_function: hmac-sha256
    hmac_key: ${env:MCP_IDENTITY_KEY}
    summary: silent

exporters:
  otlp_grpc:
    endpoint: 127.0.0.1:${env:FORWARD_PORT}
    tls: { insecure: true }
    compression: none
    sending_queue:
      # Our acknowledgement rule: OK only once the backend has the spans.
      wait_for_result: true
      block_on_overflow: true
      # Merges small requests, as we do.
      batch: { sizer: items, min_size: 256, flush_timeout: 10ms }

service:
  telemetry:
    metrics: { level: none }
    logs: { level: warn }
  pipelines:
    traces:
      receivers: [otlp]
      processors: [transform, redaction]
      exporters: [otlp_grpc]
