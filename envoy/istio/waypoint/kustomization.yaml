apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: mcp # CHANGE
resources:
  - wasm-plugin.yaml # or traffic-extension.yaml
  - tokens.yaml
  - telemetry.yaml
  - sampler.yaml
