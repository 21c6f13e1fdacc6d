"""The photos that a model learnt from, as digests and fingerprints, so that a test can leave them out."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import safetensors.numpy

from leafwise.arrays import Flags, Floats, Ints
from leafwise.datasets.same_leaf import originals
from leafwise.datasets.survey import Survey
from leafwise.model.archive import SEEN, ModelFile, damaged
from leafwise.model.matcher import WIDTH


@dataclass(frozen=True)
class Seen:
    digests: Ints
    fingerprints: Floats
    validation: Ints
    """Digests of the photos that set this model's temperature and thresholds."""

    @classmethod
    def nothing(cls) -> Self:
        return cls(np.empty(0, np.int64), np.empty((0, WIDTH), np.float32), np.empty(0, np.int64))

    @classmethod
    def of(cls, survey: Survey, samples: Ints) -> Self:
        return cls(survey.digests[samples], survey.fingerprints[samples], survey.digests[:0])

    @classmethod
    def by(cls, model: ModelFile, member: str = SEEN) -> Self:
        try:
            arrays = safetensors.numpy.load(model.read(member))
            digests = arrays["digests"].ravel()
            codes = arrays["codes"].reshape(len(digests), WIDTH)
            return cls(digests, codes * arrays["steps"].reshape(len(digests), 1), arrays["validation"])
        except (safetensors.SafetensorError, KeyError, ValueError) as error:
            raise damaged(model.path, error) from error

    @classmethod
    def by_measuring(cls, model: ModelFile) -> Self:
        return cls.by(model, model.measuring_members[-1])

    def among(self, survey: Survey, groups: Ints) -> Flags:
        """The survey's photos that share a group with one of these."""
        known = np.isin(survey.digests, self.digests) | (
            originals(survey.fingerprints, self.fingerprints) >= 0
        )
        return np.isin(groups, groups[known])

    def followed_by(self, other: "Seen") -> "Seen":
        digests, first = np.unique(np.concatenate([self.digests, other.digests]), return_index=True)
        return Seen(digests, np.concatenate([self.fingerprints, other.fingerprints])[first], other.validation)

    def packed(self) -> bytes:
        steps = (np.abs(self.fingerprints).max(axis=1, keepdims=True) / 127 + 1e-12).astype(np.float32)
        codes = np.rint(self.fingerprints / steps).astype(np.int8)
        return safetensors.numpy.save(
            {"digests": self.digests, "codes": codes, "steps": steps, "validation": self.validation}
        )
