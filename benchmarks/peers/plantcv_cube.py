"""PlantCV reading a cube, and calibrating it if references are named.

python plantcv_cube.py DATA_FILE [WHITE DARK] [VALUES.npy]
"""

import json
import sys
import time

import numpy as np
from plantcv import plantcv as pcv

files = [name for name in sys.argv[1:] if not name.endswith(".npy")]
began = time.perf_counter()
cube, *references = (pcv.readimage(name, mode="envi") for name in files)
if references:
    cube = pcv.hyperspectral.calibrate(cube, *references)
print(json.dumps({"seconds": time.perf_counter() - began}))
if sys.argv[-1].endswith(".npy"):
    np.save(sys.argv[-1], cube.array_data)
