#!/usr/bin/env python3
"""Write tests/data/lenses.txt: where pycolmap sends some rays through each lens model.

A line is the model's id and name, its parameters, then x/z, y/z, u, v for each ray.

pip install numpy pycolmap
"""

from pathlib import Path

import numpy as np
import pycolmap

TABLE = Path(__file__).resolve().parent.parent / "tests" / "data" / "lenses.txt"
MODELS = 17
SLOPES = np.array([[0.0, 0.0], [0.31, -0.12], [-0.7, 0.55]])


def line(model: int) -> str:
    camera = pycolmap.Camera.create_from_model_id(1, pycolmap.CameraModelId(model), 500, 640, 480)
    parameters = camera.params + np.arange(len(camera.params))
    extra = camera.extra_params_idxs()
    parameters[extra] = np.random.default_rng(model).uniform(-0.1, 0.1, len(extra)).round(3)
    if camera.model.name in ("FOV", "EUCM"):
        parameters[extra] += 0.6
    camera.params = parameters
    pixels = camera.img_from_cam(np.column_stack([SLOPES, np.ones(len(SLOPES))]))
    numbers = [*parameters, *np.column_stack([SLOPES, pixels]).ravel()]
    return " ".join([str(model), camera.model.name, *(f"{value:.12g}" for value in numbers)])


if __name__ == "__main__":
    TABLE.write_text("".join(line(model) + "\n" for model in range(MODELS)))
