"""Asking the Dask operator for a cluster, and deleting it whatever happens next.

`KubeCluster` can create one too, but it waits for ever for a pod that cannot start, and an interrupt meanwhile leaves
the cluster behind. Here it only connects.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import dask.config
import httpx
import kr8s
from dask_kubernetes.operator import KubeCluster
from kr8s.objects import APIObject, new_class

from landloom.clusters.manifests import Manifest
from landloom.errors import InputError, LandloomError

OPERATOR_SECONDS = 60  # for the operator to act
SCHEDULER_SECONDS = 900  # for a node to be added and the image pulled
HOPELESS = ("ImagePullBackOff", "InvalidImageName", "CreateContainerConfigError", "CrashLoopBackOff")
_UNREACHABLE = (kr8s.ServerError, kr8s.APITimeoutError, httpx.HTTPError)


@contextmanager
def running_cluster(manifest: Manifest, namespace: str | None) -> Iterator[KubeCluster]:
    try:
        api = _api()
        resource = _create(api, manifest, namespace or dask.config.get("kubernetes.namespace", None) or api.namespace)
    except _UNREACHABLE as error:
        raise LandloomError(f"The Kubernetes API cannot be used: {error}. Check KUBECONFIG and its login.") from None
    try:
        _await_scheduler(api, resource)
        with KubeCluster.from_name(resource.name, namespace=resource.namespace, quiet=True) as cluster:
            yield cluster
    finally:
        _delete(resource)


def _api() -> kr8s.Api:
    try:
        return kr8s.api()
    except ValueError:
        raise InputError("No Kubernetes cluster is configured here. Set KUBECONFIG, or run in a pod.") from None


def _create(api: kr8s.Api, manifest: Manifest, namespace: str) -> APIObject:
    kind = new_class("DaskCluster", "kubernetes.dask.org/v1", scalable=True, scalable_spec="worker.replicas")
    resource = kind(manifest, namespace=namespace, api=api)
    try:
        resource.create()
    except kr8s.ServerError as error:
        raise InputError(
            f"Kubernetes refused a DaskCluster in the namespace {namespace!r}: {str(error).strip()}. It needs "
            "the namespace, the Dask operator, and the role in deploy/kubernetes/access.yaml."
        ) from None
    return resource


def _await_scheduler(api: kr8s.Api, resource: APIObject) -> None:
    labels = {"dask.org/cluster-name": resource.name, "dask.org/component": "scheduler"}
    started = time.monotonic()
    while True:
        pods: list[Any] = list(api.get("pods", namespace=resource.namespace, label_selector=labels))
        if any(pod.ready() for pod in pods):
            return
        status = pods[0].raw.get("status", {}) if pods else {}
        waits = [container["state"].get("waiting", {}) for container in status.get("containerStatuses", [])]
        waited = time.monotonic() - started
        if not pods and waited > OPERATOR_SECONDS:
            raise LandloomError(
                f"No scheduler pod appeared in the namespace {resource.namespace!r}. Check that the Dask operator is "
                "running, and `kubectl get events` for a quota or policy that refuses the pod."
            )
        if waited > SCHEDULER_SECONDS or any(wait.get("reason") in HOPELESS for wait in waits):
            notes = [note for note in (*waits, *status.get("conditions", [])) if note.get("reason")]
            reasons = "; ".join(f"{note['reason']} {note.get('message', '')}".strip() for note in notes)
            raise LandloomError(f"The scheduler's pod did not start: {reasons}. Check its image and its resources.")
        time.sleep(0.5)


def _delete(resource: APIObject) -> None:
    try:
        with suppress(kr8s.NotFoundError):
            resource.delete()
    except _UNREACHABLE:
        logging.getLogger("landloom").warning(
            "Could not delete the cluster. Run: kubectl delete daskcluster %s -n %s", resource.name, resource.namespace
        )
