apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ingestd
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: ingestd
