# Verifies tokens, so that the filter can name the user. It only observes: the server must still check each token.
#
# If this proxy already has a RequestAuthentication, leave this whole file out. The filter uses what that one verifies,
# and the EnvoyFilter below would stop it from refusing bad tokens.
apiVersion: security.istio.io/v1
kind: RequestAuthentication
metadata:
  name: mcp-identity
  namespace: mcp
spec:
  selector:
    matchLabels:
      app: mcp-server # CHANGE
  jwtRules:
    - issuer: https://auth.example.com # CHANGE
      jwksUri: https://auth.example.com/.well-known/jwks.json # CHANGE
      # Without an audience, a token meant for another service would count as a user.
      audiences:
        - https://mcp.example.com/mcp # CHANGE
      # Istio would otherwise strip Authorization before the server sees it.
      forwardOriginalToken: true
---
# Istio answers an expired or opaque token with a 401 of its own, which does not tell the client where to sign in.
# This passes such a request on, with no user, so that the client gets the server's challenge.
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata:
  name: mcp-identity-pass-bad-tokens
  namespace: mcp
spec:
  workloadSelector:
    labels:
      app: mcp-server # CHANGE
  configPatches:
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
        operation: MERGE
        value:
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.jwt_authn.v3.JwtAuthentication
            requirement_map:
              observe:
                allow_missing_or_failed: {}
    - applyTo: VIRTUAL_HOST
      match:
        context: SIDECAR_INBOUND
      patch:
        operation: MERGE
        value:
          typed_per_filter_config:
            envoy.filters.http.jwt_authn:
              "@type": type.googleapis.com/envoy.extensions.filters.http.jwt_authn.v3.PerRouteConfig
              requirement_name: observe
