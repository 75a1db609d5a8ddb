# Lets the gateways reach the model servers in envhost.toml. List this folder under `components` in your overlay.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [network.yaml]
