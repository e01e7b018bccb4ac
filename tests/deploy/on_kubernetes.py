"""deploy/kubernetes and `cluster("kubernetes")` on a real API server and operator. test_kubernetes.py runs this."""

import os
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import yaml

import landloom as ll
from support.archives import cloudy_archive, save_items
from support.kubernetes import MISSING_IMAGE, NAMESPACE, kubernetes
from support.services import wait_for

MANIFESTS = Path(__file__).parents[2] / "deploy/kubernetes"


@pytest.fixture(scope="module")
def api(tmp_path_factory, s3):
    """A namespace set up as the manual says. This process then has only the rights of its service account."""
    with kubernetes(tmp_path_factory.mktemp("kubernetes")) as api, pytest.MonkeyPatch.context() as patch:
        api.kubectl("apply", "--filename", MANIFESTS / "access.yaml")
        keys = [f"--from-literal={name}={value}" for name, value in s3.environment.items()]
        api.kubectl("create", "secret", "generic", "landloom-storage", *keys)
        token = api.kubectl("create", "token", "landloom").strip()
        patch.setenv("KUBECONFIG", str(api.write_config("landloom", token)))
        yield api


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    items, truth = cloudy_archive(folder, ["2023-05-03", "2023-06-02"])
    return save_items(folder, items), truth["NDVI"]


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


def test_a_cluster_is_made_on_request_and_deleted_after_an_interrupt(api, s3, archive):
    items, ndvi = archive
    out = f"{s3.bucket}/asked.zarr"
    with pytest.raises(KeyboardInterrupt), ll.cluster("kubernetes", "0:1", image="landloom", threads=1, memory="2GiB"):
        [cluster], [autoscaler] = api.all("daskclusters"), api.all("daskautoscalers")
        [worker] = cluster["spec"]["worker"]["spec"]["containers"]
        assert worker["resources"]["limits"] == {"cpu": "1", "memory": "2048Mi"}
        assert (autoscaler["spec"]["minimum"], autoscaler["spec"]["maximum"]) == (0, 1)
        ll.write(ll.composite(ll.search(items), ["NDVI"], tile=32), out, storage_options=s3.options)
        raise KeyboardInterrupt
    await_empty(api)
    np.testing.assert_allclose(xr.open_zarr(out, storage_options=s3.options)["NDVI"], ndvi, atol=1e-5)


def test_the_job_writes_its_composite_with_the_secrets_keys(api, s3, archive):
    items, ndvi = archive
    out = f"{s3.bucket}/job.zarr"
    job = yaml.safe_load((MANIFESTS / "job.yaml").read_text())
    job["spec"]["cluster"]["spec"]["worker"]["replicas"] = 1
    arguments = job["spec"]["job"]["spec"]["containers"][0]["args"]
    arguments[2:] = [items, out, "--bands=NDVI", *(a for a in arguments[4:] if not a.startswith(("--bbox", "--bands")))]
    api.kubectl("apply", "--filename=-", text=yaml.safe_dump(job))

    def outcome():
        return {api.all("daskjobs")[0].get("status", {}).get("jobStatus")} & {"Successful", "Failed"}

    assert wait_for(outcome, "the job to end") == {"Successful"}, (api.folder / "composite-runner.log").read_text()
    np.testing.assert_allclose(xr.open_zarr(out, storage_options=s3.options)["NDVI"][4:6], ndvi, atol=1e-5)
    wait_for(lambda: components(api) == ["job-runner"], "the operator to delete the job's cluster")
    api.kubectl("delete", "daskjob", "composite")
    await_empty(api)


def test_an_image_that_cannot_be_pulled_is_reported_and_leaves_nothing(api):
    with pytest.raises(ll.LandloomError, match="ImagePullBackOff"), ll.cluster("kubernetes", 1, image=MISSING_IMAGE):
        pass
    await_empty(api)


def test_a_namespace_without_the_role_is_reported(api):
    with pytest.raises(ll.InputError, match=r"access\.yaml"), ll.cluster("kubernetes", image="x", namespace="default"):
        pass
