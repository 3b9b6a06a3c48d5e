# Sends every span to the collector, with the filter's record. The Gateway must name this in
# spec.infrastructure.parametersRef. If it names an EnvoyProxy already, copy `telemetry.tracing` into that one.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyProxy
metadata:
  name: mcp-identity
  namespace: mcp
spec:
  telemetry:
    tracing:
      samplingRate: 100
      provider:
        type: OpenTelemetry
        backendRefs:
          - name: mcp-identity
            namespace: mcp-identity
            port: 4317
        openTelemetry:
          # Without it, a caller that sends an unsampled traceparent is never counted.
          sampler:
            type: AlwaysOn
      tags:
        # It holds the raw subject until the collector replaces it. Never pair it with another provider.
        mcp.record: "%FILTER_STATE(wasm.mcp.record:PLAIN)%"
