# Lets the gateways connect to hosted models, and to model servers in a namespace that has the label below.
# Environments still cannot open any connection.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: from-the-gateway-to-models, namespace: envhost}
spec:
  podSelector: {matchLabels: {part: gateway}}
  policyTypes: [Egress]
  egress:
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
      ports: [{port: 443}]
    - to: [{namespaceSelector: {matchLabels: {envhost/models: "true"}}}]
