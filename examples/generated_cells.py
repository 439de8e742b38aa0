"""Images of cells for point_localisation.py to train on when it is given no data."""

import numpy as np
from scipy.spatial.distance import cdist

SIDE = 64
MOST_CELLS = 12
CELL_GAP = 7.0  # between centres, so the larger cells overlap
GRID = np.indices((SIDE, SIDE), dtype=np.float32).transpose(1, 2, 0)


def draw_scene(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Round cells, and equally bright fibres that must be ignored, under noise and uneven light; and the centres."""
    centres = np.empty((0, 2))
    for centre in rng.uniform(2, SIDE - 3, (rng.integers(MOST_CELLS + 1), 1, 2)):
        if (cdist(centre, centres) > CELL_GAP).all():
            centres = np.concatenate([centres, centre])
    outlines = [np.linalg.norm(GRID - centre, axis=2) - rng.uniform(2.5, 4.5) for centre in centres]
    for _ in range(3):
        angle, offset = rng.uniform(0, np.pi), GRID - rng.uniform(0, SIDE, 2)
        along, across = offset @ [np.cos(angle), np.sin(angle)], offset @ [-np.sin(angle), np.cos(angle)]
        outlines.append(np.hypot(np.maximum(np.abs(along) - rng.uniform(5, 14), 0), across) - 1.2)
    shapes = np.max([rng.uniform(0.6, 1) * np.clip(0.5 - outline, 0, 1) for outline in outlines], axis=0)
    light = (GRID / SIDE - 0.5) @ rng.uniform(-0.4, 0.4, 2)
    grey = 70 + 100 * (shapes + light + rng.normal(0, 0.15, shapes.shape))
    return np.dstack([grey.clip(0, 255).astype(np.uint8)] * 3), centres
