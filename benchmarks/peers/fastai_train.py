"""fastai, untuned: MobileNetV3-Large and `fine_tune(4)`.

python fastai_train.py SET      (a folder with train and test)
"""

import json
import sys
import time

began = time.perf_counter()

from fastai.vision.all import ImageDataLoaders, Path, Resize, accuracy, aug_transforms, get_image_files  # noqa: E402
from fastai.vision.learner import vision_learner  # noqa: E402

folder = Path(sys.argv[1])
photos = ImageDataLoaders.from_folder(
    folder / "train", valid_pct=0.2, seed=0, item_tfms=Resize(224), batch_tfms=aug_transforms()
)
learner = vision_learner(photos, "mobilenetv3_large_100.ra_in1k", metrics=accuracy)
with learner.no_bar(), learner.no_logging():
    learner.fine_tune(4)
    seconds = time.perf_counter() - began
    _, right = learner.validate(dl=photos.test_dl(get_image_files(folder / "test"), with_labels=True))
print(json.dumps({"accuracy": right, "seconds": seconds}))
