# The filter with hold_headers, so that the x-mcp-* headers also hold what the body says. Use it in place of
# wasm-plugin.yaml, which cannot set allow_on_headers_stop_iteration.
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata:
  name: mcp-identity
  namespace: mcp
spec:
  workloadSelector:
    labels:
      app: mcp-server # CHANGE
  configPatches:
    - applyTo: EXTENSION_CONFIG
      patch:
        operation: ADD
        value:
          name: mcp-identity
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.wasm.v3.Wasm
            config:
              name: mcp-identity
              failure_policy: FAIL_OPEN
              allow_on_headers_stop_iteration: true
              vm_config:
                runtime: envoy.wasm.runtime.v8
                code:
                  # Istio's agent pulls the image, and hands Envoy a local file.
                  remote:
                    http_uri:
                      uri: oci://registry.example.com/mcp-identity-filter:0.1.0 # CHANGE
                      timeout: 30s
              configuration:
                "@type": type.googleapis.com/google.protobuf.StringValue
                value: |
                  {"hold_headers": true, "auth": {"jwt_key": "payload", "tenant_claim": "tenant"}}
    # With no RequestAuthentication there is no jwt_authn: use INSERT_BEFORE and envoy.filters.http.router.
    - applyTo: HTTP_FILTER
      match:
        context: SIDECAR_INBOUND
        listener:
          filterChain:
            filter:
              name: envoy.filters.network.http_connection_manager
              subFilter:
                name: envoy.filters.http.jwt_authn
      patch:
        operation: INSERT_AFTER
        value:
          name: mcp-identity
          config_discovery:
            config_source:
              ads: {}
              initial_fetch_timeout: 0s
            type_urls:
              - type.googleapis.com/envoy.extensions.filters.http.wasm.v3.Wasm
