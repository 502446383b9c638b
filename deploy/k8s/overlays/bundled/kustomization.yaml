# superagent with a NATS and a Postgres of its own.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - ../../base
  - ../../permissions
  - nats.yaml
  - postgres.yaml
  - network.yaml

configMapGenerator:
  - {name: nats, namespace: superagent, files: [nats.conf]}
  - {name: postgres, namespace: superagent, files: [postgres-setup.sh]}

images:
  - {name: superagent, newName: registry.example.com/superagent, newTag: 0.1.0}

replicas:
  - {name: router, count: 2}
  - {name: worker, count: 2}
  # - {name: source-feishu, count: 0}  # Without Feishu.
  # - {name: source-github, count: 0}  # Without GitHub.
