# Makes `images` in an overlay also rewrite this annotation, which tells a Worker what it runs from.
images:
  - kind: Deployment
    path: spec/template/metadata/annotations/superagent.image
