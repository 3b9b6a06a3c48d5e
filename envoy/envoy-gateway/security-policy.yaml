# Verifies tokens, so that the filter can name the user. It only observes: the server gets the token and must check it.
#
# If a SecurityPolicy already covers this route or its Gateway, leave this file out: it would take that one's place.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: SecurityPolicy
metadata:
  name: mcp-identity
  namespace: mcp
spec:
  targetRefs:
    - group: gateway.networking.k8s.io
      kind: HTTPRoute
      name: mcp-server # CHANGE
  jwt:
    # A missing, opaque or expired token passes with no user, so that the client gets the server's own 401, which
    # tells it where to sign in. Envoy's would not.
    failOpen: true
    providers:
      - name: oauth
        issuer: https://auth.example.com # CHANGE
        # Without an audience, a token meant for another service would count as a user.
        audiences:
          - https://mcp.example.com/mcp # CHANGE
        remoteJWKS:
          uri: https://auth.example.com/.well-known/jwks.json # CHANGE
