"""InsHuman's Identity Similarity Score (Appendix A)."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

Embeddings = Sequence[Sequence[float]]


def compute_identity_similarity(source: Embeddings, output: Embeddings) -> float | None:
    """Return the summed cosines of the optimal one-to-one assignment, divided by the larger face count.

    `source` and `output` hold one unit vector per face. A missing or extra face contributes 0. Return None if neither
    image has a face.
    """
    if not source and not output:
        return None
    if not source or not output:
        return 0
    cosines = np.array(source) @ np.array(output).T
    return float(cosines[linear_sum_assignment(cosines, maximize=True)].sum() / max(cosines.shape))
