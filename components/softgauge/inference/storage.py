"""Saves a predictor with reference predictions, and proves on every load that it still gives them.

`python -m softgauge.serving.storage FOLDER` does so in a process that has never seen the original.
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from softgauge.core.arrays import Floats
from softgauge.data.screening import implied_limits
from softgauge.errors import Fault, SoftgaugeError
from softgauge.inference.bundle import MANIFEST, Bundle
from softgauge.inference.late_labels import LateLabels
from softgauge.inference.learner import Learner
from softgauge.inference.predictor import Predictor

# Of the interval's half-width. Runtimes round differently, and a rounding can flip a tree's split or a sweep's mask.
TOLERANCE, AGREEING_SHARE = 0.02, 0.95


def save(bundle: Bundle, folder: Path, examples: pd.DataFrame) -> None:
    """`examples` are rows as read, which end in a stretch that the model can answer."""
    bundle.write(folder)
    original = Predictor(bundle)
    rows = original.inputs(examples)
    rows.to_parquet(folder / "reference.parquet", index=False, compression="zstd")
    expected = _predictions(original, rows)
    (folder / "reference.json").write_text(json.dumps(np.where(np.isnan(expected), None, expected).tolist()))  # type: ignore[call-overload]


def load(folder: Path, version: int | None = None) -> Predictor:
    try:
        predictor = Predictor(Bundle.read(folder), version)
        expected = np.array(json.loads((folder / "reference.json").read_bytes()), dtype=float)
        rows = pd.read_parquet(folder / "reference.parquet")
        found = _predictions(predictor, rows)
        if json.loads((folder / MANIFEST).read_bytes())["format"] == 1:
            expected = _as_guarded(predictor.bundle, rows, expected, found)
        tolerance = TOLERANCE * np.array((predictor.bundle.half_widths or {"ok": [0.0]})["ok"])
        agree = np.isclose(found, expected, rtol=1e-6, atol=tolerance, equal_nan=True)
    except Fault:
        raise
    except Exception as error:  # damaged files surface as whatever their parser raises
        raise Fault(f"The bundle cannot be loaded: {type(error).__name__}: {str(error)[:300]}") from error
    if agree.mean() < AGREEING_SHARE:
        raise Fault(f"The bundle no longer gives its reference predictions: {(~agree).sum()} of {agree.size} differ.")
    return predictor


def fault_in_fresh_process(folder: Path) -> str | None:
    done = subprocess.run([sys.executable, "-P", "-m", __name__, folder], capture_output=True, text=True, check=False)
    return None if done.returncode == 0 else done.stderr.strip()[-500:] or f"Exit status {done.returncode}."


def _as_guarded(bundle: Bundle, rows: pd.DataFrame, expected: Floats, found: Floats) -> Floats:
    """A reference of format 1 may hold impossible answers, and answers to wild readings. Neither is given any more."""
    kind, expected = bundle.kind, expected.copy()
    bundle.flag_impossible(expected, np.full(len(expected), "", object))
    wrong = kind.wild(rows).any(axis=1)
    for limit in implied_limits(kind, bundle.limits):
        wrong |= limit.broken_by(rows[limit.column])
    if wrong.any():
        later = (kind.align(rows)["time"] >= rows["time"][wrong].min()).to_numpy()
        expected[later] = found[later]
    return expected


def _predictions(predictor: Predictor, rows: pd.DataFrame) -> Floats:
    """The proof is of the model. How labels are checked may improve without outdating every bundle."""
    correction, learning = predictor.bundle.correction, predictor.bundle.learning
    trusting = LateLabels(Learner(correction, learning, trusting=True), trusting=True) if correction else None
    stream = predictor.stream(trusting)
    return predictor.score(rows, stream=stream).filter(regex="^prediction").to_numpy(dtype=float)


if __name__ == "__main__":
    try:
        load(Path(sys.argv[1]))
    except SoftgaugeError as error:
        sys.exit(str(error))
