"""The folder that `landloom demo` fills, made once for each test process."""

import os
import shutil
from functools import cache

import pytest


@cache
def _made(parent):
    from landloom.studies.demo.story import demo

    demo(parent / "landloom-demo")
    return parent / "landloom-demo"


@pytest.fixture(scope="session")
def demo_folder(tmp_path_factory):
    """To read from. A test that writes takes `in_demo`."""
    return _made(tmp_path_factory.getbasetemp())


@pytest.fixture
def in_demo(demo_folder, tmp_path, monkeypatch):
    """Work in a copy of the demo's folder. Scenes and chunks are never changed in place, so they are only linked."""

    def copy(source, target):
        bulky = f"{os.sep}archive{os.sep}SYNTHETIC" in str(source) or f"{os.sep}c{os.sep}" in str(source)
        return os.link(source, target) if bulky else shutil.copy2(source, target)

    monkeypatch.chdir(shutil.copytree(demo_folder, tmp_path / "demo", copy_function=copy))
    yield tmp_path / "demo"
    shutil.rmtree(tmp_path / "demo", ignore_errors=True)
