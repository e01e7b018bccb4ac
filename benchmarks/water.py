"""A radar scene of the paper's size, mapped by each of its four methods, beside scikit-learn's one-class SVM.

Each side is a whole process that reads the GeoTIFF and writes its map. Models are fitted beforehand, to the paper's
number of pixels, except for valley emphasis, which finds its threshold in the scene. The scene is synthetic.
"""

import pickle
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from harness import LANDLOOM, Result, time_process
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import OneClassSVM

import landloom as ll
from landloom import limits
from landloom.studies.synthetic import smooth_noise, write_image

SHAPE, TRAINING_ROWS, BANDS = (1102, 2552), 11_806, ["vv", "vh"]

VALLEY = """
import sys, rasterio, landloom as ll
from landloom.models.prediction import plan_prediction
with rasterio.open(sys.argv[1]) as scene:
    model = ll.models.Threshold().fit({"vh": scene.read(2).ravel()}, features=["vh"])
ll.write(plan_prediction(model, sys.argv[1]), sys.argv[2])
"""
# scikit-learn predicts on one core, so the peer gives a share of the pixels to each.
PEER = """
import pickle, sys, numpy as np, rasterio
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
model, cores = pickle.loads(Path(sys.argv[1]).read_bytes()), int(sys.argv[4])
with rasterio.open(sys.argv[2]) as scene, ThreadPoolExecutor(cores) as pool:
    signs = np.concatenate(list(pool.map(model.predict, np.array_split(scene.read().reshape(2, -1).T, cores))))
    with rasterio.open(sys.argv[3], "w", **scene.profile | {"count": 1, "dtype": "uint8"}) as out:
        out.write((signs < 0).reshape(scene.shape).astype("uint8"), 1)
"""


def cases(work: Path, quick: bool) -> Iterator[Result]:
    scene, ours, theirs = work / "radar.tif", work / "water.zarr", work / "water.tif"
    truth, rows = make_scene(scene, (110, 255) if quick else SHAPE, 1000 if quick else TRAINING_ROWS)
    peer = make_pipeline(StandardScaler(), OneClassSVM(nu=0.1, gamma=0.5)).fit(rows[BANDS][rows.water == 0].to_numpy())
    (work / "svm.pickle").write_bytes(pickle.dumps(peer))
    slow = time_process([sys.executable, "-c", PEER, work / "svm.pickle", scene, theirs, limits.threads()], repeats=1)
    models = {
        "valley emphasis": None,
        "one-class SVM": ll.models.OneClassSVM(inlier=0, spread=1.0),
        "one-class SOM": ll.models.OneClassSOM(inlier=0),
        "MLP-ARD": ll.models.MLPARD(),
    }
    for name, model in models.items():
        command = [sys.executable, "-c", VALLEY, scene, ours]
        if model is not None:
            model.fit(rows, "water", BANDS).save(work / "water-model")
            command = [*LANDLOOM, "predict", work / "water-model", scene, ours]
        options = {"repeats": 1} if quick else {}
        timing = time_process(command, before=lambda: shutil.rmtree(ours, ignore_errors=True), **options)
        water = ll.open(ours).prediction.values
        notes = {"accuracy": float((water == truth).mean())}
        assert notes["accuracy"] > 0.85, f"{name} does not find the water"
        if name == "one-class SVM":
            with rasterio.open(theirs) as file:
                notes |= {"agreement": float((water == file.read(1)).mean()), "vectors": model.summary["vectors"]}
            assert notes["agreement"] > 0.995, "the two SVMs disagree"
        case = f"Water by {name}, {truth.shape[1]} × {truth.shape[0]}"
        yield Result(case, timing, "scikit-learn's one-class SVM", slow, 10, notes)


def make_scene(path, shape, rows):
    rng = np.random.default_rng(0)
    truth = smooth_noise(rng, shape, 24) > 0.6
    levels = np.where(truth, np.reshape([-19.5, -26.5], (2, 1, 1)), np.reshape([-9.5, -16.5], (2, 1, 1)))
    bands = dict(zip(BANDS, levels + 10 * np.log10(rng.gamma(4.4, 1 / 4.4, levels.shape)), strict=True))
    write_image(path, bands, 10)
    chosen = rng.choice(truth.size, rows, replace=False)
    table = pd.DataFrame({band: values.ravel()[chosen].astype("f4") for band, values in bands.items()})
    return truth, table.assign(water=truth.ravel()[chosen].astype(int))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for result in cases(Path(folder), "--quick" in sys.argv):
            print(f"{result.case}: {result.ours.seconds:.2f} s, {result.ratio:.1f}× {result.peer} {result.notes}")
