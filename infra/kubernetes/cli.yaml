# A pod with access to the stores, in which you can run the `envhost` command:
#   kubectl exec deploy/cli -- python -m envhost_cli keys list
apiVersion: apps/v1
kind: Deployment
metadata: {name: cli}
spec:
  selector: {matchLabels: {part: cli}}
  template:
    metadata: {labels: {part: cli}}
    spec:
      securityContext: {runAsUser: 10001, runAsGroup: 10001}
      terminationGracePeriodSeconds: 1
      containers:
        - name: cli
          image: envhost/cli
          command: [sleep, infinity]
          envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: secrets}}]
          resources:
            requests: {cpu: 10m, memory: 16Mi}
            limits: {memory: 512Mi}
