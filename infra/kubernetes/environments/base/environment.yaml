apiVersion: apps/v1
kind: Deployment
metadata: {name: env}
spec:
  strategy: {rollingUpdate: {maxUnavailable: 0}}
  selector: {matchLabels: {part: environment}}
  template:
    metadata: {labels: {part: environment}}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {part: environment}}
      securityContext: {runAsUser: 10001, runAsGroup: 10001}
      containers:
        - name: environment
          image: environment
          ports: [{name: steps, containerPort: 7000}]
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 1Gi}
          startupProbe: {tcpSocket: {port: steps}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {tcpSocket: {port: steps}, failureThreshold: 6}
          readinessProbe: {tcpSocket: {port: steps}, periodSeconds: 5}
          # Keep serving until the gateways have discovered the pod that replaces this one.
          lifecycle: {preStop: {exec: {command: [sleep, "35"]}}}
          volumeMounts: [{name: tmp, mountPath: /tmp}]
      terminationGracePeriodSeconds: 50
      volumes: [{name: tmp, emptyDir: {sizeLimit: 1Gi}}]
---
apiVersion: v1
kind: Service
metadata: {name: env}
spec:
  clusterIP: None  # A headless Service, so that its name resolves to the address of every pod.
  selector: {part: environment}
  ports: [{port: 7000}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: env}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: env}
  minReplicas: 2
  maxReplicas: 16
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: env}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {part: environment}}
