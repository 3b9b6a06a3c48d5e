# Verifies tokens, so that the filter can name the user. Leave it out if the waypoint already does.
#
# A request with no token passes. An expired or opaque token gets Istio's 401 in place of the server's challenge, so
# leave this out too if any service behind the waypoint takes tokens that are not this issuer's JWTs.
apiVersion: security.istio.io/v1
kind: RequestAuthentication
metadata:
  name: mcp-identity
  namespace: mcp
spec:
  targetRefs:
    - group: gateway.networking.k8s.io
      kind: Gateway
      name: waypoint # CHANGE
  jwtRules:
    - issuer: https://auth.example.com # CHANGE
      jwksUri: https://auth.example.com/.well-known/jwks.json # CHANGE
      # Without an audience, a token meant for another service would count as a user.
      audiences:
        - https://mcp.example.com/mcp # CHANGE
      # Istio would otherwise strip Authorization before the server sees it.
      forwardOriginalToken: true
