apiVersion: kubernetes.dask.org/v1
kind: DaskAutoscaler
metadata: {name: landloom, namespace: landloom}
spec:
  cluster: landloom
  minimum: 1
  maximum: 40
