# The pod security levels `restricted` and `baseline` both reject the sandbox pods. These pods therefore have their own
# namespace, so that all other pods can stay `restricted`.
apiVersion: v1
kind: Namespace
metadata:
  name: envhost-sandbox
  labels: {pod-security.kubernetes.io/enforce: privileged}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: sandbox, namespace: envhost-sandbox}
spec:
  strategy: {rollingUpdate: {maxUnavailable: 0}}
  selector: {matchLabels: {part: sandbox}}
  template:
    metadata: {labels: {part: sandbox}}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {part: sandbox}}
      automountServiceAccountToken: false
      enableServiceLinks: false
      hostUsers: false  # Kubernetes unmasks /proc only for a pod in a user namespace.
      securityContext:
        runAsUser: 10001
        runAsGroup: 10001
        runAsNonRoot: true
        seccompProfile: {type: Localhost, localhostProfile: envhost-sandbox.json}
        appArmorProfile: {type: Unconfined}  # The container runtime's default profile forbids all mounts.
      containers:
        - name: sandbox
          image: envhost/sandbox
          envFrom: [{secretRef: {name: blobs}}]
          ports: [{name: operations, containerPort: 7100}]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            procMount: Unmasked  # A sandbox can mount a new /proc only if the container's /proc is not masked.
          resources:
            requests: {cpu: "1", memory: 2Gi, ephemeral-storage: 10Gi}
            limits: {memory: 8Gi}
          startupProbe: {tcpSocket: {port: operations}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {tcpSocket: {port: operations}, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /health, port: operations}, periodSeconds: 5, timeoutSeconds: 5}
          # Keep serving until the gateways have discovered the pod that replaces this one.
          lifecycle: {preStop: {exec: {command: [sleep, "35"]}}}
          volumeMounts: [{name: data, mountPath: /data}, {name: tmp, mountPath: /tmp}]
      terminationGracePeriodSeconds: 50
      volumes: [{name: data, emptyDir: {}}, {name: tmp, emptyDir: {}}]
---
apiVersion: v1
kind: Service
metadata: {name: sandbox, namespace: envhost-sandbox}
spec:
  clusterIP: None  # A headless Service, so that its name resolves to the address of every pod.
  selector: {part: sandbox}
  ports: [{port: 7100}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: sandbox, namespace: envhost-sandbox}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: sandbox}
  minReplicas: 2
  maxReplicas: 16
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: sandbox, namespace: envhost-sandbox}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {part: sandbox}}
