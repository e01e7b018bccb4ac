"""Rounds of a composite that meets faults and is then run again. The tests and benchmarks/faults.py share this.

The job is a process of its own, and reads from a web server here. Faults strike at a seeded count of its requests.
"""

import itertools
import json
import os
import random
import shlex
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import fsspec
import numpy as np
import psutil
import xarray as xr

import landloom as ll
from landloom.store.record import Record
from support.archives import cloudy_archive, quietly, save_items
from support.services import kill
from support.web import serve

FAULTS = ("kill a worker", "kill the client", "restart S3", "fail reads", "fill the disk")
SURVIVED = {"kill a worker", "fail reads"}  # these must not even stop the first run
SIZE, TILE = 512, 128
DATES = [f"2023-{month:02}-{day:02}" for month in (5, 6, 7) for day in (3, 13, 23)]

JOB = f"""
import json, sys, landloom as ll
where, items, out, options = sys.argv[1:]
try:
    with ll.cluster(where, workers=2):
        cube = ll.composite(ll.search(items), ["NDVI", "red"], tile={TILE})
        ll.write(cube, out, storage_options=json.loads(options), progress=False)
except ll.LandloomError as error:
    sys.exit(str(error))
"""


@dataclass
class Report:
    faults: tuple[str, ...]
    cluster: str
    store: str
    status: int  # of the run that met the faults
    failed_reads: int
    kept: int  # tiles that the rerun did not compute
    redone: int


def objects(location, options=None):
    fs, path = fsspec.url_to_fs(str(location), use_listings_cache=False, **(options or {}))
    names = [name for name, entry in fs.find(path, detail=True).items() if entry["type"] == "file"]
    return {name.removeprefix(f"{path}/"): fs.cat_file(name) for name in names}


@contextmanager
def rig(folder, s3=None):
    """A served archive and a clean run over it, checked against NumPy."""
    items, truth = cloudy_archive(folder / "archive", DATES, SIZE)
    with serve(folder / "archive") as server:
        ready = Rig(folder, server, save_items(folder / "archive", items, server.url), s3)
        medians = quietly(np.nanmedian, truth["NDVI"].reshape(3, 3, SIZE, SIZE).swapaxes(0, 1))
        np.testing.assert_allclose(xr.open_zarr(folder / "clean.zarr")["NDVI"], medians, atol=1e-5)
        yield ready


class Rig:
    def __init__(self, folder, server, items, s3):
        self.folder, self.server, self.items, self.s3 = folder, server, items, s3
        self.tiles = self._write_here(folder / "clean.zarr", None).tiles
        self.clean, self.requests = objects(folder / "clean.zarr"), len(server.log)

    def round(self, seed, faults, cluster, store):
        """Meet the faults, check what is left, run again, and check that the store is the clean one."""
        out = f"{self.s3.bucket}/faults/{seed}.zarr" if store == "s3" else str(self.folder / f"disk{seed}/out.zarr")
        options = self.s3.options if store == "s3" else None
        trouble = _Trouble(self, random.Random(seed), faults)
        status, output = self._write_there(trouble, cluster, out, options)
        assert not trouble.due, f"{trouble.due} never struck:\n{output}"
        assert "Traceback" not in output, output
        assert status == 0 or not SURVIVED.issuperset(faults), output
        assert status != 0 or not {"kill the client", "fill the disk"} & set(faults)
        if {"restart S3", "kill the client"} <= set(faults):
            # A starting SeaweedFS holds writes back, and would carry out the dead client's at any later moment.
            self.s3.restart()
        finished = self._check_leftovers(out, options, status)
        written = self._write_here(out, options)
        assert written.kept + written.tiles == self.tiles
        # A killed client's last save of its record may reach S3 after the record was read here.
        assert written.kept == finished or (store == "s3" and "kill the client" in faults and written.kept > finished)
        final = objects(out, options)
        differing = [name for name in final.keys() | self.clean.keys() if final.get(name) != self.clean.get(name)]
        assert not differing, differing
        return Report(tuple(faults), cluster, store, status, trouble.failed_reads, written.kept, written.tiles)

    def _write_here(self, out, options):
        cube = ll.composite(ll.search(self.items), ["NDVI", "red"], tile=TILE)
        return ll.write(cube, out, storage_options=options, progress=False)

    def _write_there(self, trouble, cluster, out, options):
        command = [sys.executable, "-c", JOB, cluster, self.items, out, json.dumps(options)]
        if "fill the disk" in trouble.faults:
            size = int(trouble.random.uniform(0.2, 0.8) * sum(map(len, self.clean.values())))
            command = _on_a_small_disk(command, Path(out).parent, size)
        self.server.intercept = trouble.intercept
        # Only an outage needs the usual waits between retries.
        env = os.environ | ({} if "restart S3" in trouble.faults else {"DASK_LANDLOOM__RETRY_WAIT": "0.01"})
        trouble.process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=env
        )
        try:
            output, _ = trouble.process.communicate(timeout=400)
        finally:
            kill(trouble.process)
            self.server.intercept = lambda request: False
            for strike in trouble.strikes:
                strike.join()
        return trouble.process.returncode, output

    def _check_leftovers(self, out, options, status):
        """Every tile on record is whole and right, and an unfinished store does not open. Gives their number."""
        record, left = Record.open(out, options), objects(out, options)
        finished = [] if record is None else np.argwhere(record.done).tolist()
        for name, (step, row, col) in itertools.product(("NDVI", "red", "count"), finished):
            assert left.get(chunk := f"{name}/c/{step}/{row}/{col}") == self.clean[chunk]
        try:
            ll.open(out, storage_options=options)
        except ll.InputError:
            assert status != 0 and len(finished) < self.tiles
        else:
            assert len(finished) == self.tiles
        return len(finished)


class _Trouble:
    def __init__(self, rig, random, faults):
        self.random, self.faults, self.process = random, faults, None
        actions = {"kill a worker": self._kill_worker, "restart S3": lambda: rig.s3.restart()}
        actions["kill the client"] = self._kill_client  # last, since nothing can strike after it
        chosen = [action for fault, action in actions.items() if fault in faults]
        counts = random.sample(range(rig.requests // 4, 3 * rig.requests // 4), len(chosen))
        self.due = dict(zip(sorted(counts), chosen, strict=True))
        self.requests, self.failed_reads, self.strikes, self.lock = 0, 0, [], threading.Lock()

    def intercept(self, request):
        with self.lock:
            self.requests += 1
            if action := self.due.pop(self.requests, None):
                self.strikes.append(threading.Thread(target=action))
                self.strikes[-1].start()
            luck = self.random.random() if "fail reads" in self.faults else 1
            self.failed_reads += luck < 0.1
        if luck < 0.1:
            return request.reply(503) if luck < 0.05 else request.send_file(cut=True)
        return False

    def _python_processes(self):
        job = psutil.Process(self.process.pid)
        return [process for process in [job, *job.children(recursive=True)] if process.name().startswith("python")]

    def _kill_worker(self):
        next(process for process in self._python_processes() if "spawn_main" in " ".join(process.cmdline())).kill()

    def _kill_client(self):
        self._python_processes()[0].kill()


def _on_a_small_disk(command, folder, size):
    """`command` with `size` bytes of room in `folder`, whose contents then move to the ordinary disk."""
    folder.mkdir()
    unshare, there = ["unshare", "--map-root-user", "--mount", "sh", "-c"], shlex.quote(str(folder))
    mount = f"mount -t tmpfs -o size={size} small {there}"
    if not shutil.which("unshare") or subprocess.run([*unshare, mount], capture_output=True).returncode:
        return ["sh", "-c", 'ulimit -f 16; "$@"', "sh", *command]  # no chunk fits in 8 KB
    rescue = f"cp -a {there} {there}.copy && umount {there} && cp -a {there}.copy/. {there}"
    return [*unshare, f'{mount} && "$@"; status=$?; {rescue}; exit $status', "sh", *command]
