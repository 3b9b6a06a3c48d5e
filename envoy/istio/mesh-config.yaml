# Names the collector as a tracing provider. These are Helm values for istiod; with istioctl, the same block goes under
# `spec` of the IstioOperator. A list replaces the one before it, so keep the providers that you already have.
meshConfig:
  enableTracing: true
  extensionProviders:
    - name: mcp-identity
      opentelemetry:
        service: mcp-identity.mcp-identity.svc.cluster.local
        port: 4317
