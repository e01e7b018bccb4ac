"""The kernels' benchmark checks each against NumPy. It must work where there is nothing else, as on a GPU host."""

import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[1] / "benchmarks/kernels.py"
AS_ON_A_GPU = """
import runpy, sys, jax
jax.default_backend = lambda: "gpu"  # the kernels then take whole blocks and not strips, though still on this CPU
sys.modules |= dict.fromkeys(["dask", "fsspec", "odc", "pandas", "sklearn", "xarray", "yaml"])
runpy.run_path(sys.argv[1], run_name="__main__")
"""


def test_the_kernels_agree_with_numpy_in_the_shapes_that_a_gpu_gets():
    done = subprocess.run([sys.executable, "-c", AS_ON_A_GPU, SCRIPT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("largest relative error") == 9
