# Lets the gateways reach the model servers that envhost.toml names. An overlay lists this under `components`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [network.yaml]
