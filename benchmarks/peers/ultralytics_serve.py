"""A plain FastAPI wrapper around Ultralytics' yolo11n-cls. Untrained weights serve for timing.

python ultralytics_serve.py PORT
"""

import sys
import threading

import uvicorn
from fastapi import FastAPI, UploadFile
from PIL import Image
from ultralytics import YOLO

app, model, one_at_a_time = FastAPI(), YOLO("yolo11n-cls.yaml"), threading.Lock()


@app.post("/api/diagnose")
def diagnose(files: list[UploadFile]):
    pictures = [Image.open(file.file).convert("RGB") for file in files]
    with one_at_a_time:  # Ultralytics' models are not safe to share between threads.
        results = model.predict(pictures, imgsz=224, verbose=False)
    return [{"label": result.names[result.probs.top1]} for result in results]


uvicorn.run(app, port=int(sys.argv[1]), log_level="error")
