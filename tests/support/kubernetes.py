"""A real Kubernetes control plane with the real Dask operator, and a stand-in node that runs pods as processes.

Pods listen on fixed ports of every interface and look services up by name, so all this runs only inside `isolated`:
network and mount namespaces with nothing but loopback, and a hosts file of their own.
"""

import json
import os
import re
import shlex
import socket
import subprocess
import threading
from base64 import b64decode
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import pytest
import requests
import yaml

from support.services import PATH, background, free_ports, kill, program, start, wait_for

NAMESPACE = "landloom"
MISSING_IMAGE = "registry.example.com/no-such-image"
ADMIN_TOKEN = "admin-test-token"


def isolated(command, folder):
    """`command`, to be run where only loopback exists. Everything that it starts ends with it."""
    hosts = Path(folder, "hosts")
    hosts.write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
    setup = f"{program('ip')} link set lo up && mount --bind {shlex.quote(str(hosts))} /etc/hosts"
    unshare = [program("unshare"), "--map-root-user", "--net", "--mount", "--pid", "--mount-proc", "--kill-child"]
    if subprocess.run([*unshare, "sh", "-c", setup], capture_output=True).returncode:
        pytest.skip("this user may not create network and mount namespaces")
    return [*unshare, "sh", "-c", f'{setup} && LANDLOOM_TEST_ISOLATED=1 "$@"', "sh", *map(str, command)]


def definitions():
    """The folder of the operator's custom resource definitions."""
    package = Path(find_spec("dask_kubernetes").origin).parent
    return package / "operator/deployment/helm/dask-kubernetes-operator/crds"


class Kubernetes:
    """An API server, as its administrator."""

    def __init__(self, folder, port):
        self.folder, self.url = folder, f"https://127.0.0.1:{port}"
        self.certificate = str(folder / "certs/apiserver.crt")
        self.config = self.write_config("admin", ADMIN_TOKEN)

    def write_config(self, user, token):
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": {"server": self.url, "certificate-authority": self.certificate}}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user, "namespace": NAMESPACE}}],
            "current-context": "test",
        }
        path = self.folder / f"{user}.yaml"
        path.write_text(yaml.safe_dump(config))
        return path

    def kubectl(self, *arguments, text=None):
        command = [program("kubectl"), f"--kubeconfig={self.config}", f"--cache-dir={self.folder}/cache", *arguments]
        done = subprocess.run(command, input=text, text=True, capture_output=True)
        assert done.returncode == 0 and "PodSecurity" not in done.stderr, done.stderr
        return done.stdout

    def request(self, method, path, body=None):
        headers = {"Authorization": f"Bearer {ADMIN_TOKEN}", "Content-Type": "application/merge-patch+json"}
        data = body and json.dumps(body)
        return requests.request(
            method, self.url + path, data=data, headers=headers, verify=self.certificate, timeout=30
        )

    def all(self, kind):
        group = "apis/kubernetes.dask.org" if kind.startswith("dask") else "api"
        return self.request("GET", f"/{group}/v1/namespaces/{NAMESPACE}/{kind}").json()["items"]


@contextmanager
def kubernetes(folder):
    assert os.environ.get("LANDLOOM_TEST_ISOLATED"), "Run this through `isolated`."
    etcd, peers, port = free_ports(3)
    api = Kubernetes(folder, port)
    subprocess.run([program("openssl"), "genrsa", "-out", folder / "sa.key", "2048"], check=True, capture_output=True)
    (folder / "tokens.csv").write_text(f"{ADMIN_TOKEN},admin,1,system:masters\n")
    with ExitStack() as stack:

        def serve(name, *arguments):
            environment = os.environ | {"KUBECONFIG": str(api.config)}
            command = [program(name), *arguments]
            stack.enter_context(background(command, folder / f"{name}.log", cwd=folder, env=environment))

        serve(
            "etcd", "--data-dir=etcd", f"--listen-client-urls=http://127.0.0.1:{etcd}",
            f"--advertise-client-urls=http://127.0.0.1:{etcd}", f"--listen-peer-urls=http://127.0.0.1:{peers}",
        )  # fmt: skip
        serve(
            "kube-apiserver", f"--etcd-servers=http://127.0.0.1:{etcd}", "--bind-address=127.0.0.1",
            f"--secure-port={port}", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
            "--cert-dir=certs", "--service-account-key-file=sa.key", "--service-account-signing-key-file=sa.key",
            "--service-account-issuer=https://127.0.0.1", "--token-auth-file=tokens.csv", "--authorization-mode=RBAC",
        )  # fmt: skip
        wait_for(lambda: api.request("GET", "/readyz").ok, "the Kubernetes API")
        api.kubectl("create", "--filename", definitions())
        api.kubectl("wait", "--for=condition=Established", "crd", "--all")
        serve(
            "kube-controller-manager", f"--kubeconfig={api.config}", "--secure-port=0", "--leader-elect=false",
            "--controllers=deployment,replicaset,garbagecollector,serviceaccount",
        )  # fmt: skip
        serve("kopf", "run", "-m", "dask_kubernetes.operator.controller", "--all-namespaces", "--standalone")
        stack.enter_context(Node(api))
        yield api


class Node(threading.Thread):
    """Does a kubelet's part without containers: a pod's own command, environment, secrets and readiness probe."""

    def __init__(self, api):
        super().__init__(daemon=True)
        self.api, self.processes, self.reported, self.named = api, {}, {}, set()
        self.leaving = threading.Event()

    def __enter__(self):
        self.start()

    def __exit__(self, *error):
        self.leaving.set()
        self.join()
        for process in self.processes.values():
            kill(process)

    def run(self):
        while not self.leaving.wait(0.3):
            pods = {pod["metadata"]["name"]: pod for pod in self.api.all("pods")}
            for name in set(self.processes) - set(pods):
                kill(self.processes.pop(name))
            self._publish_names()
            for name, pod in pods.items():
                status = self._tend(name, pod["spec"]["containers"][0])
                if status != self.reported.get(name):
                    self.api.request("PATCH", f"/api/v1/namespaces/{NAMESPACE}/pods/{name}/status", {"status": status})
                    self.reported[name] = status

    def _publish_names(self):
        for name in {service["metadata"]["name"] for service in self.api.all("services")} - self.named:
            with open("/etc/hosts", "a") as hosts:
                print("127.0.0.1", f"{name}.{NAMESPACE}", f"{name}.{NAMESPACE}.svc.cluster.local", file=hosts)
            self.named.add(name)

    def _tend(self, name, container):
        if container["image"] == MISSING_IMAGE:
            waiting = {"reason": "ImagePullBackOff", "message": f"Back-off pulling image {MISSING_IMAGE}"}
            state = {"name": container["name"], "image": MISSING_IMAGE, "state": {"waiting": waiting}}
            return {"phase": "Pending", "containerStatuses": [state]}
        if name not in self.processes:
            env = self._environment(container)
            command = [re.sub(r"\$\((\w+)\)", lambda match: env[match[1]], part) for part in container["args"]]
            self.processes[name] = start(command, self.api.folder / f"{name}.log", cwd=self.api.folder, env=env)
        code = self.processes[name].poll()
        if code is not None:
            return {"phase": "Failed" if code else "Succeeded"}
        ready = str(self._is_ready(container))
        return {"phase": "Running", "conditions": [{"type": c, "status": ready} for c in ("Ready", "ContainersReady")]}

    def _environment(self, container):
        env = {"PATH": PATH, "HOME": str(self.api.folder)}
        wanted = [source["secretRef"]["name"] for source in container.get("envFrom", [])]
        for secret in self.api.all("secrets"):
            if secret["metadata"]["name"] in wanted:
                env |= {name: b64decode(value).decode() for name, value in secret["data"].items()}
        return env | {variable["name"]: variable["value"] for variable in container.get("env", [])}

    def _is_ready(self, container):
        if "readinessProbe" not in container:
            return True
        probe = container["readinessProbe"]["httpGet"]
        port = next(port["containerPort"] for port in container["ports"] if port["name"] == probe["port"])
        with suppress(OSError):
            return requests.get(f"http://127.0.0.1:{port}{probe['path']}", timeout=5).ok
        return False
