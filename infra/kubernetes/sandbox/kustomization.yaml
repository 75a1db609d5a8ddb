# Adds the sandbox service, which stores episodes' files in S3. List this folder under `components` in your overlay.
# docs/guides/operating/kubernetes.md lists what the cluster must support.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [sandbox.yaml, network.yaml]
patches:
  - target: {kind: Deployment, name: gateway}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: ENVHOST_SANDBOXES, value: "sandbox.envhost-sandbox:7100"}
  - target: {kind: Deployment, name: worker|cli}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/envFrom/-, value: {secretRef: {name: blobs}}}
