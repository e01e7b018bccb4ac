"""The files in deploy/ agree with the package and with the programs that read them."""

import re
import shlex
import tomllib
from pathlib import Path

import pytest
import yaml
from dask.utils import parse_bytes
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import landloom as ll
from landloom.clusters import manifests

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
IMAGE = f"registry.example.com/landloom:{ll.__version__}"


def read(name):
    return yaml.safe_load((DEPLOY / name).read_text())


def pins(name):
    lines = (DEPLOY / name).read_text().splitlines()
    assert all(re.fullmatch(r"[a-z0-9-]+==[\w.]+", line) for line in lines)
    return dict(line.split("==") for line in lines)


@pytest.mark.parametrize(("file", "keys"), [("cluster.yaml", ["spec"]), ("job.yaml", ["spec", "cluster", "spec"])])
def test_the_manifests_describe_the_cluster_that_the_package_asks_for(file, keys):
    spec = document = read(f"kubernetes/{file}")
    for key in keys:
        spec = spec[key]
    name, workers, memory = document["metadata"]["name"], spec["worker"]["replicas"], parse_bytes(manifests.MEMORY)
    asked = manifests.dask_cluster(name, IMAGE, workers, manifests.THREADS, memory, manifests.SECRET, None)["spec"]
    assert spec | {"idleTimeout": manifests.IDLE_SECONDS} == asked


def test_every_dependency_is_pinned_within_its_range():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras, pinned = project["optional-dependencies"], pins("requirements.txt")
    assert not pinned.keys() & pins("hub/requirements.txt").keys()
    for wanted in map(Requirement, project["dependencies"] + extras["gateway"] + extras["kubernetes"]):
        version = pinned.get(canonicalize_name(wanted.name))
        assert version and version in wanted.specifier, f"{wanted} is not in deploy/requirements.txt: run deploy/pin"


def test_the_images_copy_what_exists_and_do_not_run_as_root():
    recipe, allowed = (DEPLOY / "Dockerfile").read_text(), (DEPLOY / "Dockerfile.dockerignore").read_text().split()
    for line in re.findall(r"^COPY (.*)", recipe, re.MULTILINE):
        for source in shlex.split(line)[:-1]:
            assert (ROOT / source).exists() and f"!{source}" in allowed
    runnable = [stage for stage in recipe.split("\nFROM ") if "\nCMD " in stage]
    assert len(runnable) == 2 and all(f"\nUSER {manifests.USER}\n" in stage for stage in runnable)


def test_gateway_turns_the_hubs_options_into_a_worker():
    backend = pytest.importorskip("dask_gateway_server.backends.kubernetes.backend")
    from traitlets.config import Config

    config = Config()
    exec(read("hub/values.yaml")["dask-gateway"]["gateway"]["extraConfig"]["landloom"], {"c": config})
    options = config.Backend.cluster_options
    chosen = options.get_configuration(options.parse_options({"image": "mine:1", "threads": 2}), None)
    cluster = backend.KubeClusterConfig(config=config, **chosen)
    assert (cluster.image, cluster.worker_threads, cluster.worker_cores_limit) == ("mine:1", 2, 2)
    assert cluster.worker_memory == cluster.worker_memory_limit == 8 * 2**30
    assert cluster.worker_cmd == ["dask", "worker"]
