# Loads a year of the job `orders` with eight pods. Apply it beside the deployment, once: kubectl apply -f backfill.yaml
apiVersion: batch/v1
kind: Job
metadata:
  name: ingestd-backfill
spec:
  completionMode: Indexed
  completions: 8
  parallelism: 8
  # A shard that is run again goes on where it stopped.
  backoffLimitPerIndex: 3
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
      containers:
        - name: ingestd
          image: registry.example.com/ingestd:0.1.0
          env:
            - name: SHARD
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
          args:
            - backfill
            - /etc/ingestd/orders.toml
            - --from=2026-01-01
            - --to=2026-12-31
            - --shard=$(SHARD)/8
            # A ledger of its own. On the deployment's, the shards would take turns.
            - --state=/var/lib/ingestd
          volumeMounts:
            - name: config
              mountPath: /etc/ingestd
              readOnly: true
            - name: secrets
              mountPath: /run/secrets/ingestd
              readOnly: true
            - name: scratch
              mountPath: /var/lib/ingestd
      volumes:
        - name: config
          projected:
            sources:
              - configMap:
                  name: ingestd-settings
              - configMap:
                  name: ingestd-jobs
        - name: secrets
          secret:
            secretName: ingestd
            defaultMode: 288 # 0440
        - name: scratch
          emptyDir: {}
