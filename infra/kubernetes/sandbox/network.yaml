# Only gateways can connect to the sandbox service. The service can connect to DNS and to S3, which must be either a
# public HTTPS address or in a namespace that has the label below.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: sandbox, namespace: envhost-sandbox}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: envhost}}
          podSelector: {matchLabels: {part: gateway}}
      ports: [{port: 7100}]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
      ports: [{port: 443}]
    - to: [{namespaceSelector: {matchLabels: {envhost/blobs: "true"}}}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: from-the-gateway-to-sandboxes, namespace: envhost}
spec:
  podSelector: {matchLabels: {part: gateway}}
  policyTypes: [Egress]
  egress:
    - to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: envhost-sandbox}}
          podSelector: {matchLabels: {part: sandbox}}
      ports: [{port: 7100}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: to-the-blob-store, namespace: envhost}
spec:
  podSelector:
    matchExpressions: [{key: part, operator: In, values: [worker, cli]}]
  policyTypes: [Egress]
  egress:
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
      ports: [{port: 443}]
    - to: [{namespaceSelector: {matchLabels: {envhost/blobs: "true"}}}]
