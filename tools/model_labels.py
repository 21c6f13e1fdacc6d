"""Model-labelled masks for lab photos that have none: colour rules, which mark what they doubt as ignored."""

import cv2
import numpy as np

from leafwise.severity.leaf_map import BACKGROUND, IGNORE, LEAF, LESION, regions_of


def _disc(width):
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (width, width))


def grown(flags, width):
    return cv2.dilate(flags.astype(np.uint8), _disc(width)) > 0


def shrunk(flags, width):
    return ~grown(~flags, width)


def _lab(pixels):
    return cv2.split(cv2.cvtColor(cv2.GaussianBlur(pixels, (0, 0), 0.9) / np.float32(255), cv2.COLOR_RGB2LAB))


def _largest_filled(flags):
    found = regions_of(flags)
    if not len(found.areas):
        return flags
    largest = (found.numbers == found.areas.argmax() + 1).astype(np.uint8)
    outlines, _ = cv2.findContours(largest, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    return cv2.drawContours(largest, outlines, -1, 1, cv2.FILLED) > 0


def label(pixels, healthy):
    """Each pixel's role; None where the rules do not fit the photo."""
    light, red, yellow = _lab(pixels)
    # Green, yellow and brown all score here; grey or purple paper, and its shadows, do not.
    plant, edge = yellow - 0.8 * red, np.ones(light.shape, bool)
    edge[4:-4, 4:-4] = False
    floor = max(np.median(plant[edge]), 0)
    typical = np.quantile(plant, 0.85)
    if floor > 4 or typical < 14:
        return None
    leaf = _largest_filled(shrunk(grown(plant > floor + (0.36 if healthy else 0.25) * typical, 3), 3))
    if not 0.1 < leaf.mean() < 0.8 or leaf[edge].mean() > 0.2:
        return None
    roles = np.where(plant < floor + 0.22 * typical, BACKGROUND, IGNORE).astype(np.uint8)
    roles[grown(leaf, 3)] = IGNORE
    if healthy:
        # A ragged outline is glare or deep shade that the rule took for paper.
        if (shrunk(grown(leaf, 21), 21) & ~leaf).sum() > 0.07 * leaf.sum():
            return None
        roles[grown(shrunk(leaf, 7), 9) & leaf] = LEAF
        return roles

    # Dead tissue on the leaf's edge can be as grey as a shadow.
    off_paper = np.hypot(red - np.median(red[edge]), yellow - np.median(yellow[edge])) > 5
    roles[grown(leaf, 61) & off_paper] = IGNORE
    roles[leaf] = IGNORE
    hue, chroma = np.degrees(np.arctan2(yellow, red)) % 360, np.hypot(red, yellow)
    green = leaf & (hue > 112) & (hue < 190) & (chroma > 10)
    if green.sum() < 0.15 * leaf.sum():
        return None
    usual_hue, usual_chroma = np.quantile(hue[green], 0.6), np.median(chroma[green])
    inside = shrunk(leaf, 5)
    usual_light = np.median(light[green])
    browned = (hue < min(usual_hue - 19, 108)) & (yellow > 3) & ((light < usual_light + 12) | (chroma > 14))
    greyed = (chroma < 0.45 * usual_chroma) & (hue < usual_hue - 10) & (light < usual_light)
    yellowing = inside & (hue > 90) & (hue < 125) & (chroma > 26) & (light > 0.9 * usual_light)
    dead = grown(shrunk(inside & (browned | greyed) & ~yellowing, 3), 3)
    lesion = shrunk(grown(dead, 9), 7)
    # On the outline, what is thin is a stalk and what is smooth is a shadow.
    grain, found = np.abs(light - cv2.GaussianBlur(light, (0, 0), 2.5)), regions_of(lesion)
    for number in np.unique(found.numbers[lesion & ~shrunk(leaf, 9)]):
        own = found.numbers == number
        core = shrunk(own, 9)
        if core.sum() < 0.15 * own.sum() or grain[core].mean() < 1:
            lesion &= ~own
    roles[green & (hue > usual_hue - 9) & (chroma > 0.6 * usual_chroma) & ~grown(lesion, 5)] = LEAF
    roles[yellowing & ~grown(dead, 9)] = LEAF
    roles[lesion] = LESION
    return roles if (roles == LESION).any() else None
