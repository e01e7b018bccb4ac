# A standing cluster, at tcp://landloom-scheduler.landloom:8786. autoscaler.yaml makes it follow the work.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata: {name: landloom, namespace: landloom}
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
      selector: {dask.org/cluster-name: landloom, dask.org/component: scheduler}
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard}
  worker:
    replicas: 1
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
