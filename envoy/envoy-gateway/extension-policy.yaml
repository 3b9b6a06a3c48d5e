# The filter, on the MCP server's route.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyExtensionPolicy
metadata:
  name: mcp-identity
  namespace: mcp
spec:
  targetRefs:
    - group: gateway.networking.k8s.io
      kind: HTTPRoute
      name: mcp-server # CHANGE
  wasm:
    - name: mcp-identity
      code:
        type: Image
        image:
          url: registry.example.com/mcp-identity-filter:0.1.0 # CHANGE
      # If the module cannot be pulled, or crashes, traffic goes on without it.
      failOpen: true
      # Every key is optional: see docs/filter.md.
      config:
        auth:
          # The name of the JWT provider in the SecurityPolicy.
          jwt_key: oauth
          tenant_claim: tenant
