"""Runs on_kubernetes.py where only loopback exists."""

import subprocess
import sys
from pathlib import Path

from support.kubernetes import isolated
from support.services import program


def test_on_a_real_control_plane(tmp_path):
    for name in ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "kopf", "openssl", "weed"):
        program(name)
    inner = [sys.executable, "-m", "pytest", Path(__file__).with_name("on_kubernetes.py"), "-x", "-q", "--tb=short"]
    inner += ["-p", "no:cacheprovider", f"--basetemp={tmp_path / 'inner'}"]
    done = subprocess.run(isolated(inner, tmp_path), text=True, capture_output=True)
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout + done.stderr
