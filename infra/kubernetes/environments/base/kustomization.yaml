# The resources that every environment needs. Each sibling folder adds one environment's name and image to them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [environment.yaml]
