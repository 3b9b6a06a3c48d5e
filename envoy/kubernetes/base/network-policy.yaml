# Whoever can send spans can invent users, and learn the pseudonym of any subject if they can also read the backend.
# So only the proxies' namespaces may send.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: mcp-identity
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: mcp-identity
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchExpressions:
              - key: kubernetes.io/metadata.name
                operator: In
                values: [mcp, envoy-gateway-system] # CHANGE: where the proxies run
      ports:
        - port: 4317
        - port: 4318
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring # CHANGE: where Prometheus runs
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: mcp-identity
      ports:
        - port: 9464
