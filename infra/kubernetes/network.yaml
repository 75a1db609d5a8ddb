# All traffic is denied unless a policy allows it. No policy lets an environment open a connection, even to DNS.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: deny-all}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: dns}
spec:
  podSelector:
    matchExpressions: [{key: part, operator: In, values: [gateway, worker, cli, journal]}]
  policyTypes: [Egress]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: to-the-gateway}
spec:
  podSelector: {matchLabels: {part: gateway}}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8000}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: from-the-services}
spec:
  podSelector:
    matchExpressions: [{key: part, operator: In, values: [gateway, worker, cli]}]
  policyTypes: [Egress]
  egress:
    - to: [{podSelector: {}}]
      ports: [{port: 5432}, {port: 6379}, {port: 7000}, {port: 8000}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: to-the-stores-and-environments}
spec:
  podSelector:
    matchExpressions: [{key: part, operator: In, values: [journal, queue, postgres, environment]}]
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchExpressions: [{key: part, operator: In, values: [gateway, worker, cli]}]
      ports: [{port: 5432}, {port: 6379}, {port: 7000}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: within-the-journal}
spec:
  podSelector: {matchLabels: {part: journal}}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{podSelector: {matchLabels: {part: journal}}}]
  egress:
    - to: [{podSelector: {matchLabels: {part: journal}}}]
---
# Lets the workers call a hosted judge model. A model server on a private address needs a policy of its own.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: from-the-worker-to-public-https}
spec:
  podSelector: {matchLabels: {part: worker}}
  policyTypes: [Egress]
  egress:
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
      ports: [{port: 443}]
