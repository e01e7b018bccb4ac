"""Seeded rounds of a small synthetic composite that meets faults: python benchmarks/faults.py [--rounds 20]

Each round checks that every tile on record is right, that an unfinished store does not open, that a rerun computes
exactly the other tiles, and that the store then equals a clean run's byte for byte. It needs SeaweedFS (.ci/services).
"""

import argparse
import json
import logging
import os
import random
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support import faults
from support.services import S3


def draw(seed):
    """A round's faults, cluster and store. The first fault goes in turn, and up to two others join it."""
    chance = random.Random(seed)
    first = faults.FAULTS[seed % len(faults.FAULTS)]
    # A full disk ends the job at a moment of its own, perhaps before another fault could strike.
    others = ["fail reads"] if first == "fill the disk" else [fault for fault in faults.FAULTS[:4] if fault != first]
    chosen = [first, *chance.sample(others, chance.randint(0, min(2, len(others))))]
    cluster = "local" if "kill a worker" in chosen else chance.choice(["threads", "local"])
    store = "s3" if "restart S3" in chosen else "disk" if first == "fill the disk" else chance.choice(["disk", "s3"])
    return chosen, cluster, store


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0, help="of the first round")
    parser.add_argument("--json", type=Path, help="a file for the rounds' reports")
    arguments = parser.parse_args()
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    logging.getLogger("landloom").setLevel(logging.ERROR)
    reports = []
    with tempfile.TemporaryDirectory() as work, S3(Path(work, "s3")) as s3, faults.rig(Path(work), s3) as rig:
        for seed in range(arguments.seed, arguments.seed + arguments.rounds):
            report = rig.round(seed, *draw(seed))
            reports.append({"seed": seed, **asdict(report)})
            outcome = f"status {report.status}, {report.kept} tiles kept, {report.redone} redone"
            print(f"{seed:>3} {report.cluster:<7} {report.store:<4} {', '.join(report.faults)}: {outcome}", flush=True)
    print(f"All {len(reports)} stores equal the clean run's.")
    if arguments.json:
        arguments.json.write_text(json.dumps(reports, indent=1))


if __name__ == "__main__":
    main()
