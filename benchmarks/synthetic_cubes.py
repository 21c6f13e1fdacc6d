"""Synthetic trays of drawn leaves, each painted with one real myrtle-rust spectrum (Heim et al., CC0)."""

import csv

import numpy as np
from spectral.io import envi

from leafwise.images.drawn import clouds, draw_traced_leaf

SIDE, ROWS, COLUMNS = 48, 2, 4
# Neighbouring rows may be readings of one leaf or tree, so they go to one side together.
RUN, TEST_SHARE = 12, 0.3


def write_voc(path, boxes):
    corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    objects = (
        f"<object><name>{name}</name><bndbox>{corners.format(*box)}</bndbox></object>" for name, box in boxes
    )
    path.write_text(f"<annotation>{''.join(objects)}</annotation>")


def write_trays(table, folder, seed):
    """Into train/ and test/. A leaf's shape, shading, place and tray say nothing of its class."""
    with table.open() as stream:
        (_, *wavelengths), *rows = csv.reader(stream)
    rng, runs = np.random.default_rng(seed), np.arange(len(rows)) // RUN
    tested = np.isin(runs, rng.permutation(runs[-1] + 1)[: round(TEST_SHARE * runs[-1])])
    for part, chosen in (("train", ~tested), ("test", tested)):
        (folder / part).mkdir(parents=True)
        order = rng.permutation(np.flatnonzero(chosen))
        for first in range(0, len(order), ROWS * COLUMNS):
            cube, boxes = np.full((ROWS * SIDE, COLUMNS * SIDE, len(wavelengths)), 0.02, np.float32), []
            for place, row in enumerate(order[first : first + ROWS * COLUMNS]):
                (name, *percent), (top, left) = rows[row], np.multiply(divmod(place, COLUMNS), SIDE)
                leaf = draw_traced_leaf("healthy", rng, SIDE)[1] > 0
                light = rng.uniform(0.92, 1.08) + 0.05 * clouds(rng, SIDE, 4)
                cube[top : top + SIDE, left : left + SIDE][leaf] = np.outer(
                    light[leaf], np.array(percent, float) / 100
                )
                boxes.append((name, (left, top, left + SIDE, top + SIDE)))
            cube += 0.003 * rng.standard_normal(cube.shape, np.float32)
            header, fields = (
                folder / part / f"{part}{first}.hdr",
                {"wavelength": wavelengths, "reflectance scale factor": 10000},
            )
            envi.save_image(
                str(header),
                (cube * 10000).clip(0).round().astype(np.uint16),
                interleave="bil",
                metadata=fields,
            )
            write_voc(header.with_suffix(".xml"), boxes)


def write_capture(folder, lines):
    """As a Specim IQ leaves it, 512 wide with 204 bands. Six boxes in each 512 lines cover half of it."""
    (folder / "capture").mkdir(parents=True)
    rng, wavelengths = np.random.default_rng(0), ",\n".join(f"{at:.2f}" for at in np.linspace(397, 1003, 204))
    for prefix, count, low, high in (
        ("", lines, 300, 2500),
        ("WHITEREF_", 1, 3000, 3500),
        ("DARKREF_", 1, 200, 260),
    ):
        fields = {
            "samples": 512,
            "lines": count,
            "bands": 204,
            "data type": 12,
            "interleave": "BIL",
            "byte order": 0,
        }
        fields |= {"wavelength": f"{{\n{wavelengths}\n}}"}
        header = folder / "capture" / f"{prefix}{folder.name}.hdr"
        header.write_text("ENVI\n" + "".join(f"{key} = {value}\n" for key, value in fields.items()))
        with header.with_suffix(".raw").open("wb") as stream:
            for _ in range(count):
                stream.write(rng.integers(low, high, (204, 512), np.uint16).tobytes())
    corners = [(x, y) for y in range(30, lines, 256) for x in (30, 200, 370)]
    write_voc(folder / f"{folder.name}.xml", [("leaf", (x, y, x + 110, y + 200)) for x, y in corners])
