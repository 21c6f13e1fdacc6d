"""Whether two pictures show the same spots and veins, in the same places."""

from functools import cache, partial

import cv2
import numpy as np

from leafwise.arrays import Floats, Pixels

_POINTS, _PATCH = 200, 21
_LEAST_AGREEING = 9
_TOLERANCE_PIXELS = 3.0

Found = tuple[Floats, Pixels]


class Landmarks:
    """ORB keypoints of a grey picture. They survive turns but not mirroring, so both sides are looked at."""

    def __init__(self, grey: Pixels) -> None:
        self._straight = _detect(grey)
        # Not a `cached_property`, which before Python 3.12 lets only one thread work at a time.
        self._mirrored = cache(partial(_detect, grey[:, ::-1]))

    def match(self, other: "Landmarks") -> bool:
        return (
            _agreeing(self._straight, other._straight) >= _LEAST_AGREEING
            or _agreeing(self._mirrored(), other._straight) >= _LEAST_AGREEING
        )


def _agreeing(one: Found, other: Found) -> int:
    """How many places one plausible change of view carries onto their matches."""
    if min(len(one[0]), len(other[0])) < _LEAST_AGREEING:
        return 0
    pairs = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(one[1], other[1], k=2)
    clear = np.array(
        [(best.queryIdx, best.trainIdx) for best, next_ in pairs if best.distance < 0.85 * next_.distance]
    )
    if len(clear) < _LEAST_AGREEING:
        return 0
    here, there = one[0][clear[:, 0]], other[0][clear[:, 1]]
    change, fits = cv2.estimateAffine2D(
        here, there, ransacReprojThreshold=_TOLERANCE_PIXELS, maxIters=200, refineIters=0
    )
    if change is None or not np.isfinite(change).all():
        return 0
    most, least = np.linalg.svd(change[:, :2], compute_uv=False)
    if not 0.4 < least <= most < min(2.5, 1.6 * least):
        return 0
    # One spot is found at several scales, and is still one piece of evidence.
    return len({(x, y) for x, y in (there[fits.ravel() > 0] // 6).tolist()})


def _detect(grey: Pixels) -> Found:
    orb = cv2.ORB.create(
        _POINTS, nlevels=3, edgeThreshold=_PATCH // 2 + 2, patchSize=_PATCH, fastThreshold=10
    )
    points, descriptors = orb.detectAndCompute(
        cv2.normalize(grey, grey.copy(), 0, 255, cv2.NORM_MINMAX), None
    )
    return np.array([point.pt for point in points], np.float32), np.asarray(descriptors)
