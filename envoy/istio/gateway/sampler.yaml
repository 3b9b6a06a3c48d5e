# Without this, a caller that sends an unsampled traceparent is never counted. Telemetry has no field for it.
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata:
  name: mcp-identity-sampler
  namespace: mcp
spec:
  targetRefs:
    - group: gateway.networking.k8s.io
      kind: Gateway
      name: mcp-gateway # CHANGE
  configPatches:
    - applyTo: NETWORK_FILTER
      match:
        context: GATEWAY
        listener:
          filterChain:
            filter:
              name: envoy.filters.network.http_connection_manager
      patch:
        operation: MERGE
        value:
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
            tracing:
              provider:
                name: envoy.tracers.opentelemetry
                # A merge replaces this inner typed_config whole, so it names the collector again.
                typed_config:
                  "@type": type.googleapis.com/envoy.config.trace.v3.OpenTelemetryConfig
                  service_name: mcp-gateway.mcp # CHANGE
                  grpc_service:
                    envoy_grpc:
                      cluster_name: outbound|4317||mcp-identity.mcp-identity.svc.cluster.local
                      authority: mcp-identity.mcp-identity.svc.cluster.local
                    timeout: 10s
                  sampler:
                    name: envoy.tracers.opentelemetry.samplers.always_on
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.tracers.opentelemetry.samplers.v3.AlwaysOnSamplerConfig
