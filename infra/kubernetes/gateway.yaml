apiVersion: apps/v1
kind: Deployment
metadata: {name: gateway}
spec:
  strategy: {rollingUpdate: {maxUnavailable: 0}}
  selector: {matchLabels: {part: gateway}}
  template:
    metadata: {labels: {part: gateway}}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {part: gateway}}
      securityContext: {runAsUser: 10001, runAsGroup: 10001}
      containers:
        - name: gateway
          image: envhost/gateway
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: secrets}
            - secretRef: {name: model-keys, optional: true}
          env: [{name: ENVHOST_CONFIG, value: /etc/envhost/envhost.toml}]
          ports: [{name: http, containerPort: 8000}]
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi}
          startupProbe: {httpGet: {path: /livez, port: http}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /livez, port: http}, timeoutSeconds: 5, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 5, timeoutSeconds: 5, failureThreshold: 6}
          # Keep serving until the Service has stopped sending new connections to this pod.
          lifecycle: {preStop: {exec: {command: [sleep, "5"]}}}
          volumeMounts: [{name: config, mountPath: /etc/envhost}, {name: tmp, mountPath: /tmp}]
      volumes: [{name: config, configMap: {name: config}}, {name: tmp, emptyDir: {sizeLimit: 64Mi}}]
---
apiVersion: v1
kind: Service
metadata: {name: gateway}
spec:
  selector: {part: gateway}
  ports: [{port: 8000}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: gateway}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: gateway}
  minReplicas: 2
  maxReplicas: 16
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: gateway}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {part: gateway}}
