"""The DaskCluster that `cluster("kubernetes")` asks the Dask operator for. deploy/kubernetes holds the same as YAML."""

import uuid
from typing import Any

from landloom.limits import MEGABYTE

THREADS = 4
MEMORY = "8GiB"
SECRET = "landloom-storage"  # storage keys, if the namespace has this secret
USER = 1000  # that of our image, and of Jupyter and Pangeo images
IDLE_SECONDS = 3600  # after which the operator deletes a cluster, as when its client was killed
COMM_PORT, SCHEDULER_HTTP_PORT, WORKER_HTTP_PORT = 8786, 8787, 8788

Manifest = dict[str, Any]


def fresh_name() -> str:
    return f"landloom-{uuid.uuid4().hex[:10]}"


def dask_cluster(
    name: str, image: str, workers: int, threads: int, memory: int, secret: str, service_account: str | None
) -> Manifest:
    worker = _pod(_worker(image, threads, memory // MEGABYTE, secret))
    if service_account:
        worker["serviceAccountName"] = service_account
    service = {
        "type": "ClusterIP",
        "selector": {"dask.org/cluster-name": name, "dask.org/component": "scheduler"},
        "ports": [
            {"name": "tcp-comm", "port": COMM_PORT, "targetPort": "tcp-comm"},
            {"name": "http-dashboard", "port": SCHEDULER_HTTP_PORT, "targetPort": "http-dashboard"},
        ],
    }
    spec = {
        "idleTimeout": IDLE_SECONDS,
        "scheduler": {"spec": _pod(_scheduler(image)), "service": service},
        "worker": {"replicas": workers, "spec": worker},
    }
    return {"apiVersion": "kubernetes.dask.org/v1", "kind": "DaskCluster", "metadata": {"name": name}, "spec": spec}


def _scheduler(image: str) -> Manifest:
    args = ["dask", "scheduler", "--host=0.0.0.0", f"--port={COMM_PORT}", f"--dashboard-address=:{SCHEDULER_HTTP_PORT}"]
    container = _container("scheduler", image, args, 1, 2048, SCHEDULER_HTTP_PORT)
    container["ports"].insert(0, {"name": "tcp-comm", "containerPort": COMM_PORT})
    return container


def _worker(image: str, threads: int, mebibytes: int, secret: str) -> Manifest:
    args = [
        "dask", "worker", "--name=$(DASK_WORKER_NAME)", f"--nthreads={threads}", f"--memory-limit={mebibytes}MiB",
        f"--dashboard-address=:{WORKER_HTTP_PORT}", "--death-timeout=120",
    ]  # fmt: skip
    container = _container("worker", image, args, threads, mebibytes, WORKER_HTTP_PORT)
    return container | {"envFrom": [{"secretRef": {"name": secret, "optional": True}}]}


def _container(name: str, image: str, args: list[str], cores: int, mebibytes: int, http_port: int) -> Manifest:
    amounts = {"cpu": str(cores), "memory": f"{mebibytes}Mi"}
    health = {"httpGet": {"path": "/health", "port": "http-dashboard"}, "timeoutSeconds": 10}
    return {
        "name": name,
        "image": image,
        "args": args,
        "ports": [{"name": "http-dashboard", "containerPort": http_port}],
        "resources": {"requests": amounts, "limits": amounts},
        "readinessProbe": health | {"periodSeconds": 2},
        "livenessProbe": health | {"initialDelaySeconds": 60, "periodSeconds": 30, "failureThreshold": 4},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }


def _pod(container: Manifest) -> Manifest:
    security = {"runAsNonRoot": True, "runAsUser": USER, "seccompProfile": {"type": "RuntimeDefault"}}
    return {"automountServiceAccountToken": False, "securityContext": security, "containers": [container]}
