"""Worked examples from public tutorials, against the results that they print."""

from __future__ import annotations

import json
import sys
from importlib import resources
from typing import Any

import numpy as np

from ..trials.call import Call
from ..trials.record import Failure
from ..trials.trial import Trial
from ._registry import check


def _examples() -> Any:
    return json.loads(resources.files(__package__).joinpath("examples.json").read_text())


@check("examples.tutorials", "The results that tutorials print, to their last digit.", "core")
def tutorials(trial: Trial) -> None:
    for example in _examples()["cases"]:
        with trial.case():
            x, printed = np.array(example["x"], np.float32), np.array(example["y"])
            y = trial.execute(call := Call.of("softmax", x, axis=example["axis"])).result
            failure = Failure(f"{example['name']}: {y.tolist()}, not {example['y']}", call)
            # This bound is absolute because it is the rounding of the printed digits.
            error = np.abs(y - printed).max() if y.shape == printed.shape else np.inf
            trial.within(float(error) / max(example["atol"], sys.float_info.min), failure)


@check("examples.image", "Over the channels of a uint8 image, it is the softmax of each pixel.")
def image(trial: Trial) -> None:
    example = _examples()["chw_image"]
    channels = np.array(example["x"], np.uint8).reshape(example["shape"])
    trial.verify("softmax", channels, axis=0)
    trial.verify("softmax", channels.reshape(3, -1).T, axis=-1)
