# Values for the daskhub Helm chart: JupyterHub and Dask Gateway, with one image for notebooks and workers.
jupyterhub:
  proxy:
    service:
      # By default the chart lets in anyone, with any password. Set up hub.config's authenticator, and HTTPS,
      # before changing this to LoadBalancer.
      type: ClusterIP
  singleuser:
    image:
      name: registry.example.com/landloom-notebook
      tag: 0.1.0
    cpu: {guarantee: 1, limit: 4}
    memory: {guarantee: 4G, limit: 8G}
    extraEnv:
      # Workers then run the notebook's own image, and so its version of landloom.
      DASK_GATEWAY__CLUSTER__OPTIONS__IMAGE: "{JUPYTER_IMAGE_SPEC}"

dask-gateway:
  gateway:
    extraConfig:
      landloom: |
        from dask_gateway_server.options import Integer, Options, String

        def cluster_config(options):
            return {
                "image": options.image,
                "worker_cores": options.threads,
                "worker_cores_limit": options.threads,
                "worker_threads": options.threads,
                "worker_memory": f"{options.memory_gib}G",
                "worker_memory_limit": f"{options.memory_gib}G",
            }

        c.Backend.cluster_options = Options(
            String("image", default="registry.example.com/landloom-notebook:0.1.0", label="Image"),
            Integer("threads", default=4, min=1, max=16, label="Cores and threads of a worker"),
            Integer("memory_gib", default=8, min=1, max=64, label="Memory of a worker (GiB)"),
            handler=cluster_config,
        )
        # Gateway's defaults, dask-scheduler and dask-worker, are no longer part of dask.
        c.ClusterConfig.scheduler_cmd = ["dask", "scheduler"]
        c.ClusterConfig.worker_cmd = ["dask", "worker"]
        c.ClusterConfig.cluster_max_workers = 200
        c.ClusterConfig.idle_timeout = 3600  # seconds; this ends the cluster of a notebook that was killed
