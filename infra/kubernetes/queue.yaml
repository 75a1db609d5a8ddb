# The Redis for RQ, the job queue. It needs no disk, because every job is also a row in the SQL database, and is queued
# again until a runner starts it.
apiVersion: apps/v1
kind: Deployment
metadata: {name: queue}
spec:
  strategy: {type: Recreate}
  selector: {matchLabels: {part: queue}}
  template:
    metadata: {labels: {part: queue}}
    spec:
      securityContext: {runAsUser: 999, runAsGroup: 999}
      containers:
        - name: redis
          image: redis:8
          command: [redis-server, --save, "", --protected-mode, "no"]
          ports: [{name: redis, containerPort: 6379}]
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 512Mi}
          livenessProbe: {tcpSocket: {port: redis}, failureThreshold: 6}
          readinessProbe: {exec: {command: [sh, -c, "redis-cli ping | grep -q PONG"]}, periodSeconds: 5, timeoutSeconds: 5}
---
apiVersion: v1
kind: Service
metadata: {name: queue}
spec:
  selector: {part: queue}
  ports: [{port: 6379}]
