# The sandbox service, with its blobs in S3. An overlay lists this under `components`; docs/guides/operating/deploying.md says what it needs.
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
