apiVersion: apps/v1
kind: Deployment
metadata: {name: worker}
spec:
  selector: {matchLabels: {part: worker}}
  template:
    metadata: {labels: {part: worker}}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {part: worker}}
      securityContext: {runAsUser: 10001, runAsGroup: 10001}
      containers:
        - name: worker
          image: envhost/worker
          envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: secrets}}]
          env:
            - {name: ENVHOST_CONFIG, value: /etc/envhost/envhost.toml}
            - {name: ENVHOST_HEARTBEAT_FILE, value: /tmp/heartbeat}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
          startupProbe: {exec: {command: [test, -e, /tmp/heartbeat]}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {exec: {command: [sh, -c, "find /tmp/heartbeat -mmin -1 | grep -q ."]}, timeoutSeconds: 5}
          volumeMounts: [{name: config, mountPath: /etc/envhost}, {name: tmp, mountPath: /tmp}, {name: data, mountPath: /data}]
      volumes: [{name: config, configMap: {name: config}}, {name: tmp, emptyDir: {sizeLimit: 64Mi}}, {name: data, emptyDir: {}}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: worker}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: worker}
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: worker}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {part: worker}}
