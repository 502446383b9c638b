# Add your servers' addresses under `to`, and correct the ports if they differ.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: to-servers, namespace: superagent}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: superagent}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 4222}, {port: 5432}]
