"""What every benchmark shares: timing a whole process or a call, and one row of results."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

PEERS = Path(__file__).parent / "peers"
LANDLOOM = [sys.executable, "-m", "landloom"]
REPEATS = int(os.environ.get("BENCHMARK_REPEATS", "3"))


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_mb: float | None = None


@dataclass(frozen=True)
class Result:
    """One case. Make it only after checking that both sides gave the same answer."""

    case: str
    ours: Timing
    peer: str
    theirs: Timing
    target: float  # the least ratio that counts as reached
    notes: dict = field(default_factory=dict)
    python: Timing | None = None  # the same job from Python, where `ours` is a command
    limit: float | None = None  # seconds to decode the input and encode the result, alone

    @property
    def ratio(self):
        return self.theirs.seconds / self.ours.seconds


def time_process(command, *, before=lambda: None, env=None, repeats=REPEATS):
    """The fastest of several runs of a whole process, and its peak memory. `before` runs untimed ahead of each."""
    runs = []
    for _ in range(repeats):
        before()
        settings = {**os.environ, "AWS_EC2_METADATA_DISABLED": "true", **(env or {})}
        with tempfile.TemporaryDirectory() as folder:
            # A child's peak memory starts from its parent's, so a small process in between does the measuring.
            report = Path(folder, "timing")
            done = subprocess.run([sys.executable, __file__, report, *map(str, command)], env=settings, text=True,
                                  capture_output=True)  # fmt: skip
            if done.returncode:
                raise RuntimeError(f"{command} failed:\n{done.stdout}{done.stderr}")
            runs.append(Timing(*map(float, report.read_text().split())))
    return Timing(min(run.seconds for run in runs), max(run.peak_mb for run in runs))


def time_call(function, *, repeats=REPEATS):
    """The fastest of several calls in this process, and the last one's result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return Timing(min(seconds)), result


if __name__ == "__main__":
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(sys.argv[2:]).pid, 0)
    peak_mb = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    Path(sys.argv[1]).write_text(f"{time.perf_counter() - start} {peak_mb}")
    sys.exit(os.waitstatus_to_exitcode(status))
