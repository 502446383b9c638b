apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

configMapGenerator:
  - {name: nats-users, namespace: superagent, files: [nats-users.conf]}
  - {name: postgres-roles, namespace: superagent, files: [postgres-roles.sql]}
