"""How many augmented copies `check` groups with their original, and how fast, beside cleanvision.

    python benchmarks/check.py DATA [--peers PYTHON]

The copies are of `test` photos, which the matcher never saw. A leaf counts as merged when it is grouped
with another original, unless their camera numbers show that PlantVillage photographed it twice.
"""

import re
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from statistics import median

from common import arguments, leafwise, peer, row
from copies import write_copies


def camera_number(path: Path) -> tuple[str, int]:
    ending = re.search(r"(\D*)(\d+)", path.stem.split("___")[-1])
    return ending[1], int(ending[2])


def found_and_merged(groups, copies, sources, bursts):
    group_of = {Path(path).resolve(): n for n, group in enumerate(groups) for path in group}
    found = sum(
        group_of.get(copy, -1) == group_of.get(original, -2) for copy, (original, _) in copies.items()
    )
    originals = defaultdict(set)
    for path, group in group_of.items():
        originals[group].add(sources[int(path.stem.split("_")[0])])
    merged = 0
    for members in originals.values():
        numbers = sorted(map(camera_number, members))
        merged += sum(not (bursts and a[0] == b[0] and b[1] - a[1] <= 6) for a, b in pairwise(numbers))
    return f"{found / len(copies):.1%} of {len(copies)}", f"{merged / len(sources):.1%} of {len(sources)}"


def main():
    given = arguments(__doc__, sets=["tomato", "other-crops", "beans", "coffee", "citrus"], part=["test"])
    row("set", "tool", "copies found", "leaves merged")
    for name in given.sets:
        source, folder = given.data / name / given.part[0], Path(name).resolve()
        copies, sources = write_copies(source, folder, each=2), sorted(source.glob("*/*"))
        runs = {"leafwise": leafwise("check", folder)}
        if given.peers:
            runs["cleanvision"] = peer(given.peers, "cleanvision_check.py", folder)
        for tool, run in runs.items():
            row(
                name,
                tool,
                *found_and_merged(run.json["groups"], copies, sources, name in ("tomato", "other-crops")),
            )

    row("tomato/train", "median of 3", "MB", "groups")
    folder = given.data / "tomato" / "train"
    tools = {"leafwise": lambda: leafwise("check", folder)}
    if given.peers:
        tools["cleanvision"] = lambda: peer(given.peers, "cleanvision_check.py", folder)
    for tool, start in tools.items():
        runs = [start() for _ in range(3)]
        row(
            tool,
            f"{median(r.seconds for r in runs):.1f} s",
            round(runs[0].megabytes),
            len(runs[0].json["groups"]),
        )


if __name__ == "__main__":
    main()
