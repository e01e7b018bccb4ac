"""deploy/kubernetes and `cluster("kubernetes")` on a real API server and operator. test_kubernetes.py runs this."""

import os
from pathlib import Path

import pytest
import xarray as xr
import yaml

import landloom as ll
from support import jobs
from support.kubernetes import MISSING_IMAGE, NAMESPACE, kubernetes
from support.services import s3, wait_for  # noqa: F401

MANIFESTS = Path(__file__).parents[2] / "deploy/kubernetes"


@pytest.fixture(scope="module")
def api(tmp_path_factory, s3):  # noqa: F811
    """A namespace set up as the manual says. This process then has only the rights of its service account."""
    with kubernetes(tmp_path_factory.mktemp("kubernetes")) as api, pytest.MonkeyPatch.context() as patch:
        api.kubectl("apply", "--filename", MANIFESTS / "access.yaml")
        keys = [f"--from-literal={name}={value}" for name, value in s3.environment.items()]
        api.kubectl("create", "secret", "generic", "landloom-storage", *keys)
        token = api.kubectl("create", "token", "landloom").strip()
        patch.setenv("KUBECONFIG", str(api.write_config("landloom", token)))
        yield api


def components(api):
    return sorted(pod["metadata"]["labels"]["dask.org/component"] for pod in api.all("pods"))


def await_empty(api):
    wait_for(lambda: not api.all("daskclusters") and not api.all("pods"), "the cluster's pods to go")


def test_the_standing_cluster_and_its_autoscaler_start(api):
    api.kubectl("apply", "--filename", MANIFESTS / "cluster.yaml")
    wait_for(lambda: components(api) == ["scheduler", "worker"], "the cluster's pods")
    api.kubectl("wait", "--for=condition=Ready", "pods", "--all", "--timeout=120s")
    api.kubectl("apply", "--filename", MANIFESTS / "autoscaler.yaml")
    wait_for(lambda: api.all("daskautoscalers")[0]["metadata"].get("ownerReferences"), "the operator to adopt it")
    with ll.cluster(f"tcp://landloom-scheduler.{NAMESPACE}:8786") as client:
        seen = client.submit(lambda: dict(os.environ)).result()
    assert seen["AWS_ACCESS_KEY_ID"] and seen["DASK_WORKER_NAME"].startswith("landloom-default-worker")
    api.kubectl("delete", "--filename", MANIFESTS / "cluster.yaml")
    await_empty(api)


def test_a_cluster_is_made_on_request_and_deleted_after_an_interrupt(api, s3):  # noqa: F811
    with pytest.raises(KeyboardInterrupt), ll.cluster("kubernetes", "0:1", image="landloom", threads=1, memory="2GiB"):
        [cluster], [autoscaler] = api.all("daskclusters"), api.all("daskautoscalers")
        [worker] = cluster["spec"]["worker"]["spec"]["containers"]
        assert worker["resources"]["limits"] == {"cpu": "1", "memory": "2048Mi"}
        assert (autoscaler["spec"]["minimum"], autoscaler["spec"]["maximum"]) == (0, 1)
        raise KeyboardInterrupt
    await_empty(api)


def test_an_image_that_cannot_be_pulled_is_reported_and_leaves_nothing(api):
    with pytest.raises(ll.LandloomError, match="ImagePullBackOff"), ll.cluster("kubernetes", 1, image=MISSING_IMAGE):
        pass
    await_empty(api)


def test_a_namespace_without_the_role_is_reported(api):
    with pytest.raises(ll.InputError, match="access.yaml"), ll.cluster("kubernetes", image="x", namespace="default"):
        pass
