# The archive of ended episodes. While it is down, steps still work, and ended episodes wait in the journal.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: postgres}
spec:
  serviceName: postgres
  selector: {matchLabels: {part: postgres}}
  template:
    metadata: {labels: {part: postgres}}
    spec:
      securityContext: {runAsUser: 999, runAsGroup: 999, fsGroup: 999, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: postgres
          image: postgres:17
          args: [postgres, -c, max_connections=500]
          env:
            - {name: POSTGRES_USER, value: envhost}
            - {name: POSTGRES_PASSWORD, valueFrom: {secretKeyRef: {name: secrets, key: PGPASSWORD}}}
            - {name: PGDATA, value: /var/lib/postgresql/data/archive}
          ports: [{name: postgres, containerPort: 5432}]
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 4Gi}
          startupProbe: {tcpSocket: {port: postgres}, periodSeconds: 5, failureThreshold: 120}
          livenessProbe: {tcpSocket: {port: postgres}, failureThreshold: 6}
          readinessProbe: {exec: {command: [pg_isready, -q, -h, 127.0.0.1, -U, envhost]}, timeoutSeconds: 5}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
            - {name: run, mountPath: /var/run/postgresql}
            - {name: tmp, mountPath: /tmp}
      volumes: [{name: run, emptyDir: {}}, {name: tmp, emptyDir: {}}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 100Gi}}}
---
apiVersion: v1
kind: Service
metadata: {name: postgres}
spec:
  selector: {part: postgres}
  ports: [{port: 5432}]
