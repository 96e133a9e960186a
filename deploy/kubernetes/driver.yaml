# Runs an experiment from inside Kubernetes, on the cluster that `fera cluster start` keeps running.
apiVersion: batch/v1
kind: Job
metadata:
  name: fera-run
spec:
  backoffLimit: 2  # a retry resumes from the cached results
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch}
      containers:
        - name: driver
          image: fera-dist:latest
          workingDir: /data
          args: [fera, run, experiment.toml, --out, results, --scheduler, "tls://fera-scheduler:8786"]
          env:
            - {name: DASK_DISTRIBUTED__COMM__TLS__CA_FILE, value: /certs/ca.pem}
            - {name: DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT, value: /certs/client.pem}
            - {name: DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY, value: /certs/client.key}
          resources:
            requests: {cpu: "1", memory: 8Gi}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: certs, mountPath: /certs, readOnly: true}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: faces}
        - name: certs
          secret: {secretName: fera-client, defaultMode: 288}  # 0440
