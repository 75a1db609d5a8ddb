# The journal of live episodes, on a Redis Cluster of three primaries. The Cluster has no replicas, because a failover
# to a replica can lose acknowledged steps.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: journal}
spec:
  replicas: 3
  serviceName: journal
  podManagementPolicy: Parallel
  selector: {matchLabels: {part: journal}}
  template:
    metadata: {labels: {part: journal}}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {part: journal}}
      securityContext: {runAsUser: 999, runAsGroup: 999, fsGroup: 999}
      containers:
        - name: redis
          image: redis:8
          command: [bash, /scripts/journal-node.sh]
          ports: [{name: redis, containerPort: 6379}, {name: bus, containerPort: 16379}]
          resources:
            requests: {cpu: 500m, memory: 4Gi}
            limits: {memory: 4Gi}
          # Half of the container's memory limit, because Redis forks its process to rewrite its log.
          env: [{name: MAXMEMORY, value: 2gb}]
          livenessProbe: {tcpSocket: {port: redis}, failureThreshold: 6}
          readinessProbe: {exec: {command: [sh, -c, "redis-cli ping | grep -q PONG"]}, periodSeconds: 5, timeoutSeconds: 5}
          volumeMounts: [{name: data, mountPath: /data}, {name: scripts, mountPath: /scripts}]
      volumes: [{name: scripts, configMap: {name: journal-node}}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 16Gi}}}
---
apiVersion: v1
kind: Service
metadata: {name: journal}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {part: journal}
  ports: [{port: 6379}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: journal}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {part: journal}}
