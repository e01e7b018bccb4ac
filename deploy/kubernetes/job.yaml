# One composite on a cluster of its own, which the operator deletes when the job ends.
# To resume a job that failed, delete it and apply it again.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata: {name: composite, namespace: landloom}
spec:
  cluster:
    spec:
      scheduler:
        spec:
          automountServiceAccountToken: false
          securityContext: &pod-security
            runAsNonRoot: true
            runAsUser: 1000
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: scheduler
              image: &image registry.example.com/landloom:0.1.0
              args: [dask, scheduler, --host=0.0.0.0, --port=8786, "--dashboard-address=:8787"]
              ports:
                - {name: tcp-comm, containerPort: 8786}
                - {name: http-dashboard, containerPort: 8787}
              resources:
                requests: {cpu: "1", memory: 2048Mi}
                limits: {cpu: "1", memory: 2048Mi}
              readinessProbe: &ready
                httpGet: {path: /health, port: http-dashboard}
                timeoutSeconds: 10
                periodSeconds: 2
              livenessProbe: &alive
                httpGet: {path: /health, port: http-dashboard}
                timeoutSeconds: 10
                initialDelaySeconds: 60
                periodSeconds: 30
                failureThreshold: 4
              securityContext: &container-security
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
        service:
          type: ClusterIP
          selector: {dask.org/cluster-name: composite, dask.org/component: scheduler}
          ports:
            - {name: tcp-comm, port: 8786, targetPort: tcp-comm}
            - {name: http-dashboard, port: 8787, targetPort: http-dashboard}
      worker:
        replicas: 4
        spec:
          automountServiceAccountToken: false
          securityContext: *pod-security
          containers:
            - name: worker
              image: *image
              args:
                - dask
                - worker
                - --name=$(DASK_WORKER_NAME)
                - --nthreads=4  # keep this and the next equal to the limits below
                - --memory-limit=8192MiB
                - --dashboard-address=:8788
                - --death-timeout=120
              envFrom: &storage-keys
                - secretRef: {name: landloom-storage, optional: true}
              ports:
                - {name: http-dashboard, containerPort: 8788}
              resources:
                requests: {cpu: "4", memory: 8192Mi}
                limits: {cpu: "4", memory: 8192Mi}
              readinessProbe: *ready
              livenessProbe: *alive
              securityContext: *container-security
  job:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext: *pod-security
      containers:
        - name: job
          image: *image
          args:
            - landloom
            - composite
            - earth-search/sentinel-2-l2a
            - s3://my-bucket/zao.zarr
            - --bands=NDVI,EVI
            - --bbox=140.3,38.0,140.6,38.2
            - --time=2023
            - --cluster=$(DASK_SCHEDULER_ADDRESS)
          env:
            # This pod can start long before the scheduler's.
            - {name: DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT, value: 15m}
          envFrom: *storage-keys
          resources:
            requests: {cpu: "1", memory: 4096Mi}
            limits: {cpu: "1", memory: 4096Mi}
          securityContext: *container-security
