# superagent on the team's own NATS and Postgres. Set those up with the files in ../../permissions.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - ../../base
  - network.yaml

images:
  - {name: superagent, newName: registry.example.com/superagent, newTag: 0.1.0}

replicas:
  - {name: router, count: 2}
  - {name: worker, count: 2}
  # - {name: source-feishu, count: 0}  # Without Feishu.
  # - {name: source-github, count: 0}  # Without GitHub.
