# The tool gate in the MCP server's sidecar.
# It needs a RequestAuthentication with audiences, such as envoy/istio/sidecar/tokens.yaml.
apiVersion: extensions.istio.io/v1alpha1
kind: WasmPlugin
metadata:
  name: mcp-tool-gate
  namespace: mcp # CHANGE
spec:
  # For a gateway or a waypoint, use targetRefs in place of selector and match.
  selector:
    matchLabels:
      app: mcp-server # CHANGE
  match:
    - mode: SERVER
  # After JWT validation, and after the identity filter, whose priority is 100.
  phase: AUTHZ
  priority: 10
  url: oci://registry.example.com/mcp-tool-gate:0.1.0 # CHANGE
  # If the module cannot be loaded, or crashes, every request is refused.
  failStrategy: FAIL_CLOSE
  # CHANGE: see docs/gate.md.
  pluginConfig:
    tools:
      search: []
      read_*: ["notes:read"]
      create_*: ["notes:write"]
      delete_*: ["notes:write", admin]
    default: deny
    auth:
      jwt_key: payload
      resource_metadata: https://mcp.example.com/.well-known/oauth-protected-resource/mcp
    exempt_paths: [/token]
