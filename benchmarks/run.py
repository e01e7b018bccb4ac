"""Time landloom beside its fastest peers, checking that the answers agree, and print a table."""

import argparse
import compileall
import json
import os
import platform
import tempfile
from dataclasses import asdict
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

SUITES = ("composites", "methods", "tools", "inference", "training", "water", "export", "scaling", "continental")
COLUMNS = ("Case", "landloom", "Peer", "Its time", "Ratio", "From Python", "Target", "Over the limit", "Notes")
HEADER = f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|"


def row(result):
    def spent(timing):
        return f"{timing.seconds:.3g} s" + (f", {timing.peak_mb / 1024:.2f} GB" if timing.peak_mb else "")

    def ratio(timing):
        found = result.theirs.seconds / timing.seconds
        return f"{found:.2f}×" + " (missed)" * (found < result.target)

    notes = "; ".join(f"{name} {round(v, 4) if isinstance(v, float) else v}" for name, v in result.notes.items())
    cells = [result.case, spent(result.ours), result.peer, spent(result.theirs), ratio(result.ours)]
    cells += [ratio(result.python) if result.python else "", f"{result.target:g}×"]
    cells += [f"{result.ours.seconds / result.limit:.1f}× {result.limit:.2g} s" if result.limit else "", notes]
    return f"| {' | '.join(cells)} |"


def main():
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("suites", nargs="*", default=SUITES, help=f"any of {', '.join(SUITES)}; all by default")
    cli.add_argument(
        "--work",
        type=Path,
        default=Path(tempfile.gettempdir(), "landloom-benchmarks"),
        help="for inputs, which are kept",
    )
    cli.add_argument("--quick", action="store_true", help="tiny inputs, to check that everything runs")
    cli.add_argument("--json", type=Path, help="also write the results here")
    args = cli.parse_args()
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    for pinned in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # an older kernel would slow the peers' matrix products
        os.environ.pop(pinned, None)
    compileall.compile_dir(Path(__file__).parents[1] / "engine", quiet=2)  # as installing does, and did for the peers
    machine = {"python": platform.python_version(), "cores": len(os.sched_getaffinity(0))}
    machine |= {name: version(name) for name in ("jax", "xarray", "zarr", "odc-stac", "scikit-learn")}
    print(machine, HEADER, sep="\n\n", flush=True)
    results = []
    for suite in args.suites:
        (work := args.work.resolve() / suite).mkdir(parents=True, exist_ok=True)
        for result in import_module(suite).cases(work, args.quick):
            print(row(result), flush=True)
            results.append({"suite": suite, **asdict(result), "ratio": result.ratio})
            if args.json:
                args.json.write_text(json.dumps({"machine": machine, "results": results}, indent=1, default=float))


if __name__ == "__main__":
    main()
