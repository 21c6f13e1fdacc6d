"""Ultralytics' yolo11n-cls on a photo or a folder. Untrained weights serve for timing.

python ultralytics_predict.py prepare FOLDER
python ultralytics_predict.py MODEL SOURCE BATCH
"""

import json
import sys
import time
from pathlib import Path

from ultralytics import YOLO

if sys.argv[1] == "prepare":
    weights = Path(sys.argv[2], "yolo11n-cls.pt")
    YOLO("yolo11n-cls.yaml").save(weights)
    YOLO(weights).export(format="onnx", imgsz=224, simplify=False)
else:
    model, source = YOLO(sys.argv[1], task="classify"), Path(sys.argv[2])
    options = {"imgsz": 224, "verbose": False, "batch": int(sys.argv[3])}
    if source.is_dir():
        model.predict(min(source.iterdir()), **options)
    began = time.perf_counter()
    count = len([result.probs.top1 for result in model.predict(source, stream=True, **options)])
    print(json.dumps({"photos_per_second": count / (time.perf_counter() - began)}))
