apiVersion: v1
kind: Service
metadata:
  name: ingestd
  labels:
    app.kubernetes.io/name: ingestd
spec:
  selector:
    app.kubernetes.io/name: ingestd
  ports:
    - name: http
      port: 9470
      targetPort: http
