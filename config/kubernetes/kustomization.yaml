# Three nodes on a PostgreSQL of yours. docs/cluster.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - service.yaml
  - disruption-budget.yaml
images:
  # Build it from the Dockerfile, and push it to a registry of yours.
  - name: ingestd
    newName: registry.example.com/ingestd
    newTag: 0.1.0
configMapGenerator:
  - name: ingestd-settings
    files: [ingestd.toml]
  # Under a fixed name, an edit of a job reaches the running pods without a restart.
  - name: ingestd-jobs
    files: [jobs/orders.toml]
    options:
      disableNameSuffixHash: true
