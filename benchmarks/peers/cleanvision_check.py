"""cleanvision with its default checks.

python cleanvision_check.py FOLDER
"""

import json
import sys

from cleanvision import Imagelab

if __name__ == "__main__":
    lab = Imagelab(data_path=sys.argv[1], verbose=False)
    lab.find_issues(verbose=False)
    groups = [group for kind in ("exact_duplicates", "near_duplicates") for group in lab.info[kind]["sets"]]
    print(json.dumps({"groups": groups}))
