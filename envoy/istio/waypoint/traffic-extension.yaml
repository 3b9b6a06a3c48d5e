# The filter in a waypoint, for Istio 1.30 or later. Use it in place of wasm-plugin.yaml.
apiVersion: extensions.istio.io/v1alpha1
kind: TrafficExtension
metadata:
  name: mcp-identity
  namespace: mcp
spec:
  targetRefs:
    - group: gateway.networking.k8s.io
      kind: Gateway
      name: waypoint # CHANGE
  # After JWT validation, and before plugins of a lower priority, such as the tool gate.
  phase: AUTHZ
  priority: 100
  wasm:
    url: oci://registry.example.com/mcp-identity-filter:0.1.0 # CHANGE
    # If the module cannot be pulled, or crashes, traffic goes on without it.
    failStrategy: FAIL_OPEN
    # Every key is optional: see docs/filter.md.
    pluginConfig:
      auth:
        jwt_key: payload
        tenant_claim: tenant
