# Nothing passes unless a policy here, or the overlay's for NATS and Postgres, allows it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: deny-all, namespace: superagent}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: dns-and-telemetry, namespace: superagent}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: superagent}
  policyTypes: [Egress]
  egress:
    - ports: [{protocol: UDP, port: 53}, {protocol: TCP, port: 53}]
    - to:
        - namespaceSelector:
            matchLabels: {superagent.telemetry: "true"}
      ports: [{port: 4317}, {port: 4318}]
---
# GitHub, Feishu and the model. A NetworkPolicy cannot name a host.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: https, namespace: superagent}
spec:
  podSelector:
    matchExpressions:
      - key: app.kubernetes.io/name
        operator: In
        values: [router, worker, watchdog, source-github, source-feishu, source-local]
  policyTypes: [Egress]
  egress:
    - ports: [{port: 443}]
---
# The Kubernetes API, plain git over SSH, and what a repository's `setup` fetches through the proxy.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: worker, namespace: superagent}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: worker}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 6443}, {port: 8443}, {port: 22}]
    - to:
        - ipBlock: {cidr: 0.0.0.0/0, except: [169.254.0.0/16, 100.100.100.200/32]}  # Clouds' metadata.
      ports: [{port: 80}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: source-local, namespace: superagent}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: source-local}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 22}]
---
# The panel and the webhooks, from the namespace of an ingress controller.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: ingress, namespace: superagent}
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [panel, source-github, source-feishu]}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {superagent.ingress: "true"}
      ports: [{port: 8470}, {port: 8471}, {port: 8472}]
