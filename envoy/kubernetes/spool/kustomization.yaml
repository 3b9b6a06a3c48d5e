# The collector with a spool, which keeps spans on disk while the backend is down. Each replica needs a volume of its
# own that outlives the pod, so the Deployment becomes a StatefulSet.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: mcp-identity
resources:
  - ../base
patches:
  - target: {kind: Deployment, name: mcp-identity}
    patch: |
      - {op: replace, path: /kind, value: StatefulSet}
      - {op: add, path: /spec/serviceName, value: mcp-identity-replicas}
      - {op: add, path: /spec/podManagementPolicy, value: Parallel}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --spool=/var/lib/mcp-identity/spool}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: spool, mountPath: /var/lib/mcp-identity}
      - op: add
        path: /spec/volumeClaimTemplates
        value:
          - metadata: {name: spool}
            spec:
              accessModes: [ReadWriteOnce]
              resources:
                # Keep it above spool.max_size in ../base/collector.yaml.
                requests: {storage: 10Gi}
