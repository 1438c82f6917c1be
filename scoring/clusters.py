"""Groups texts by their vectors."""

import numpy as np
from numpy.typing import ArrayLike

_SAME = 0.2  # a cosine distance within which two texts tell of one thing


def cluster(vectors: ArrayLike, most: int) -> list[list[int]]:
    """Row numbers in at most so many groups, by average linkage; fewer if rows repeat each other.

    The groups are in the order of their first rows.
    """
    rows = np.asarray(vectors, dtype=float)
    if len(rows) < 2 or most == 1:
        return [list(range(len(rows)))] if len(rows) else []
    from scipy.cluster.hierarchy import linkage  # slow to import

    units = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
    distances = np.maximum(1 - units @ units.T, 0)[np.triu_indices(len(rows), 1)]
    groups = {row: [row] for row in range(len(rows))}
    # Cutting the tree at a height would collapse rows that are all equally far apart into one.
    for merged, (one, other, distance, _) in enumerate(linkage(distances, "average"), len(rows)):
        if len(groups) <= most and distance > _SAME:
            break
        groups[merged] = groups.pop(int(one)) + groups.pop(int(other))
    return sorted(map(sorted, groups.values()))
