"""For a model of cubes: each class's mean spectrum, and which wavelengths the model leans on."""

from itertools import count

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from leafwise.arrays import Floats, Ints
from leafwise.images.spectra import Spectrum
from leafwise.language import Words
from leafwise.model.runtime import Graph
from leafwise.model.spectral import mean_spectrum_graph
from leafwise.parallel import ordered_map
from leafwise.reports.evidence import Evidence
from leafwise.reports.figures import GREEN

_MOST_CUBES, _MOST_REGIONS, _MOST_NAMED = 48, 12, 20


def spectra_figure(evidence: Evidence, spectrum: Spectrum, words: Words) -> Figure:
    at, (labels, means, centres, losses) = (
        np.array(spectrum.wavelengths_nm),
        spectral_evidence(evidence, spectrum),
    )
    figure = Figure((8, 5), layout="constrained")
    upper, lower = figure.subplots(2, 1, sharex=True, height_ratios=(2, 1))
    shown = np.unique(labels)
    for number, label in enumerate(shown):
        own, colour = means[labels == label] * spectrum.level, colormaps["tab10"](number % 10)
        upper.plot(at, own.mean(axis=0), ".-" if len(at) < 20 else "-", color=colour)
        upper.fill_between(at, *np.quantile(own, [0.25, 0.75], axis=0), color=colour, alpha=0.15, linewidth=0)
    if len(shown) <= _MOST_NAMED:
        names = [evidence.model.classes[label].common_name(words.lang)[:40] for label in shown]
        upper.legend(upper.lines, names, loc="upper left", bbox_to_anchor=(1, 1))
    upper.set_ylabel(words("mean_spectrum"))
    lower.bar(centres, losses, 0.7 * np.diff(centres).min(initial=np.ptp(at) or 1), color=GREEN)
    lower.set(xlabel=words("band_number" if spectrum.numbered else "wavelength"), ylabel=words("band_loss"))
    return figure


def spectral_evidence(evidence: Evidence, spectrum: Spectrum) -> tuple[Ints, Floats, Floats, Floats]:
    """(each cube's class, its mean spectrum, the regions' centres, the confidence lost without each).

    A region is taken away by shifting each leaf's spectrum there to the mean of all leaves.
    """
    model, scored, at = evidence.model, evidence.scored, np.array(spectrum.wavelengths_nm)
    counters = [count() for _ in model.classes]
    turns = np.argsort([next(counters[label]) for label in scored.true], kind="stable")
    some = scored.where(turns[: max(_MOST_CUBES, len(model.classes))])
    leaf, paths = (
        Graph(mean_spectrum_graph(model.card.framing.shape)),
        [evidence.samples[n].path for n in some.samples],
    )
    means = np.array(list(ordered_map(lambda path: leaf(model.card.framing.read(path))["mean"], paths)))
    centres = at if len(at) <= _MOST_REGIONS else np.linspace(at[0], at[-1], _MOST_REGIONS)
    # Regions fade into each other: a step in a spectrum would itself be strange to the model.
    regions = np.array([np.interp(at, centres, own) for own in np.eye(len(centres))], np.float32)

    def lost(n: int) -> Floats:
        values = model.card.framing.read(paths[n]).astype(np.float32)
        shift = (means.mean(axis=0) - means[n]) * (leaf(values)["weights"] > 0)
        whole, *without = (
            model.graph(values + shift * own)["probabilities"][some.true[n]] for own in (0, *regions)
        )
        return whole - np.array(without)

    return some.true, means, centres, np.mean(list(ordered_map(lost, range(len(paths)))), axis=0)
