apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: mcp # CHANGE
resources:
  - extension-policy.yaml
  - security-policy.yaml
  - envoy-proxy.yaml
