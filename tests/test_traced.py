import json

import numpy as np
import pillow_heif
import pytest
from faster_coco_eval.core import mask as coco_mask
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

import leafwise
from leafwise import LeafwiseError
from leafwise.datasets.raster import drawn_roles
from leafwise.datasets.shapes import Drawing, Shape
from leafwise.datasets.traced import find_traced
from leafwise.errors import PhotoError
from leafwise.images.decode import Frame
from leafwise.severity.leaf_map import IGNORE, LEAF, LESION

WIDTH, HEIGHT = 120, 80
LEAF_BOX, LESION_BOX = (10, 10, 100, 70), (20, 16, 50, 40)
TRUTH = np.zeros((HEIGHT, WIDTH), np.uint8)
TRUTH[10:70, 10:100], TRUTH[16:40, 20:50] = LEAF, LESION
COLOURS = np.array([(0, 0, 0), (0, 176, 0), (255, 0, 0)], np.uint8)


def save(image, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(path, **options)
    return path


def photo_at(path, orientation=1):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return save(COLOURS[TRUTH], path, exif=exif.tobytes())


def roles_in(folder, legend=None):
    traced = find_traced(folder, legend)
    return traced.roles(traced.dataset.samples[0].path, lambda: None)


def ring(box):
    left, top, right, bottom = box
    return [[left, top], [right, top], [right, bottom], [left, bottom]]


def labelme(**more):
    shapes = [{"label": "锈病", "points": ring(LESION_BOX)}, {"label": "Leaf", "points": ring(LEAF_BOX)}]
    return json.dumps(
        {"shapes": shapes, "imageWidth": WIDTH, "imageHeight": HEIGHT} | more, ensure_ascii=False
    )


def coco(outline, name="1.jpg"):
    entries = [
        {"image_id": 7, "category_id": n + 1} | outline(box) for n, box in enumerate((LEAF_BOX, LESION_BOX))
    ]
    images = [{"id": 7, "file_name": name, "width": WIDTH, "height": HEIGHT}]
    categories = [{"id": 2, "name": "rust"}, {"id": 1, "name": "leaf"}]
    return json.dumps({"images": images, "annotations": entries, "categories": categories})


def runs(box, compressed=False):
    filled = np.zeros(TRUTH.shape, bool, "F")
    filled[box[1] : box[3], box[0] : box[2]] = True
    if compressed:
        packed = coco_mask.encode(filled.view(np.uint8))
        return {"segmentation": packed | {"counts": packed["counts"].decode()}}
    changes = np.flatnonzero(np.diff(filled.ravel("F"), prepend=False))
    return {"segmentation": {"counts": np.diff([0, *changes, filled.size]).tolist()}}


def voc(size=(WIDTH, HEIGHT), lesion=LESION_BOX):
    corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    objects = "".join(
        f"<object><name>{name}</name><bndbox>{corners.format(*box)}</bndbox></object>"
        for name, box in (("叶片", LEAF_BOX), ("斑", lesion))
    )
    stated = "<size><width>{}</width><height>{}</height></size>".format(*size)
    return f"<annotation><filename>stale.jpg</filename>{stated}{objects}</annotation>"


def yolo():
    boxes = np.array([LEAF_BOX, LESION_BOX]).reshape(2, 2, 2) / (WIDTH, HEIGHT)
    return "\r\n".join(
        f"{n} " + " ".join(map(str, [*b.mean(0), *(b[1] - b[0])])) for n, b in enumerate(boxes)
    )


def as_palette(roles):
    image = Image.fromarray(roles)
    image.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    return image


@pytest.mark.parametrize(
    ("name", "mask"),
    [
        ("masks/1_mask.png", COLOURS[TRUTH]),
        ("images/1_pseudo.png", np.array([(255, 255, 255), (170, 85, 0), (85, 170, 127)], np.uint8)[TRUTH]),
        ("SegmentationClass/1.png", as_palette(TRUTH)),
        ("labels/1.png", TRUTH),
        ("gt/1.png", TRUTH.astype(np.uint16)),
        ("masks/1.png", Image.fromarray(COLOURS[TRUTH]).resize((240, 160), Image.Resampling.BILINEAR)),
        ("masks/1.jpg", Image.fromarray(COLOURS[TRUTH]).resize((480, 320), Image.Resampling.NEAREST)),
    ],
)
def test_every_kind_of_mask_gives_the_same_roles(tmp_path, name, mask):
    photo_at(tmp_path / "images/1.JPG")
    save(mask, tmp_path / name)
    assert (roles_in(tmp_path) == TRUTH).mean() > 0.995


def test_unclear_colours_are_listed_and_can_be_set(tmp_path):
    photo_at(tmp_path / "images/1.jpg")
    apart = np.zeros_like(TRUTH)
    apart[10:30, 10:40], apart[50:60, 80:100] = 1, 2
    save(COLOURS[apart], tmp_path / "masks/1.png")
    with pytest.raises(LeafwiseError, match=r"0,176,0 \(6\.\d%\).*--legend"):
        find_traced(tmp_path)
    roles = roles_in(tmp_path, {"#00B000": "lesion", "255, 0, 0": "Ignore"})
    assert np.array_equal(roles, np.array([LEAF, LESION, IGNORE])[apart])
    for wrong in ({"red": "lesion"}, {"0,0,0": "paper"}, {"0,0,255": "lesion"}):
        with pytest.raises(LeafwiseError, match="--legend"):
            find_traced(tmp_path, wrong)


def test_a_mask_of_lesions_alone_takes_the_leaf_that_is_found(tmp_path):
    photo = photo_at(tmp_path / "images/1.jpg")
    save(TRUTH == LESION, tmp_path / "masks/1.png")
    assert np.array_equal(find_traced(tmp_path).roles(photo, lambda: TRUTH > 0), TRUTH)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("1.json", labelme().encode()),
        ("1.json", labelme().encode("gbk")),
        ("all.json", coco(lambda box: {"segmentation": [np.ravel(ring(box)).tolist()]}).encode("utf-8-sig")),
        ("all.json", coco(lambda box: runs(box, compressed=True)).encode()),
        ("annotations/all.json", coco(runs, "C:\\old\\1.jpg").encode()),
    ],
)
def test_polygons_give_the_mask(tmp_path, name, content):
    photo_at(tmp_path / "1.jpg")
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(content)
    assert (roles_in(tmp_path) == TRUTH).mean() > 0.975
    assert not find_traced(tmp_path).from_boxes


@pytest.mark.parametrize(
    "files",
    [
        {"1.xml": voc().encode()},
        {
            "1.xml": ('<?xml version="1.0" encoding="GBK"?>' + voc((0, 0), (50.0, 40.0, 20.2, 16))).encode(
                "gbk"
            )
        },
        {"1.xml": voc((999, 5)).encode("utf-16")},
        {"labels/1.txt": yolo().encode(), "classes.txt": b"leaf\nspot\n"},
        {"labels/1.txt": yolo().encode(), "data.yaml": b"names:\n  1: spot\n  0: leaf\n"},
        {"c.json": coco(lambda b: {"bbox": [*b[:2], b[2] - b[0], b[3] - b[1]], "segmentation": []}).encode()},
    ],
)
def test_a_box_stands_for_the_ellipse_inside_it(tmp_path, files):
    photo_at(tmp_path / "images/1.jpg")
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    roles = roles_in(tmp_path)
    assert np.array_equal(roles > 0, TRUTH > 0)
    assert (roles[TRUTH == LESION] == LESION).mean() == pytest.approx(np.pi / 4, abs=0.02)
    assert not (roles[TRUTH != LESION] == LESION).any() and find_traced(tmp_path).from_boxes


@pytest.mark.parametrize("suffix", ["jpg", "tif", "heic"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_tracings_land_on_the_upright_pixels(tmp_path, orientation, suffix):
    pillow_heif.register_heif_opener()
    with Image.open(photo_at(tmp_path / f"upright/1.{suffix}", orientation)) as image:
        upright = np.asarray(ImageOps.exif_transpose(image)).astype(int)
    wanted = np.abs(upright[:, :, None] - COLOURS).sum(axis=3).argmin(axis=2)
    save(COLOURS[wanted], tmp_path / "upright/1_mask.png")
    assert (roles_in(tmp_path / "upright") == wanted).mean() > 0.99
    if orientation > 4:
        photo_at(tmp_path / f"stored/1.{suffix}", orientation)
        (tmp_path / "stored/1.xml").write_text(voc(), encoding="utf-8")
        roles = roles_in(tmp_path / "stored")
        assert ((roles > 0) == (wanted > 0)).mean() > 0.99
        assert (wanted[roles == LESION] == LESION).mean() > 0.95
        save(COLOURS[TRUTH], tmp_path / "stored/1_mask.png")
        assert (roles_in(tmp_path / "stored") == wanted).mean() > 0.99


@given(st.lists(st.floats(-300, 300), min_size=4, max_size=4))
def test_any_box_is_clipped_to_the_photo(corners):
    drawing = Drawing((Shape("a", "box", np.reshape(corners, (2, 2))),), (0, 0), "pixels")
    rows, columns = np.nonzero(
        drawn_roles(drawing, {"a": LESION}, Frame((WIDTH, HEIGHT), 1), lambda: None) == LESION
    )
    for places, ends in ((columns, corners[::2]), (rows, corners[1::2])):
        assert ((places >= min(ends) - 1) & (places <= max(ends))).all()


def test_a_voc_file_goes_by_its_own_name_and_the_photos_own_size(tmp_path):
    for number in (1, 2):
        photo_at(tmp_path / f"{number}.jpg")
    stale = voc((0, 0), (130.5, 40.25, 90.5, -7)).replace(
        "stale.jpg</filename>", "2.jpg</filename><path>C:\\2.jpg</path>"
    )
    (tmp_path / "1.xml").write_text(stale, encoding="utf-8")
    traced = find_traced(tmp_path)
    assert list(traced.tracings) == [tmp_path / "1.jpg"]
    assert traced.boxes(tmp_path / "1.jpg").xyxy.tolist() == [[90.5, 0, WIDTH, 40.25]]


def test_run_lengths_that_are_cut_short_are_refused(tmp_path):
    photo_at(tmp_path / "1.jpg")
    (tmp_path / "all.json").write_text(
        coco(lambda _: {"segmentation": {"counts": "le0T1Pi", "size": [80, 120]}})
    )
    with pytest.raises(LeafwiseError, match=r"all\.json cannot be read"):
        find_traced(tmp_path)


def test_each_faulty_tracing_fails_alone_and_untraced_photos_are_counted(tmp_path):
    for number in range(5):
        photo_at(tmp_path / f"{number}.jpg")
    save(COLOURS[TRUTH], tmp_path / "0_mask.png")
    save(COLOURS[TRUTH][:, :80], tmp_path / "1_mask.png")
    (tmp_path / "2.xml").write_text('<!DOCTYPE a [<!ENTITY x "y">]><annotation>&x;</annotation>')
    (tmp_path / "3.json").write_text(labelme()[:-9], encoding="utf-8")
    traced = find_traced(tmp_path)
    assert traced.dataset.unlabelled_photos == 1
    for number, cause in ((1, "80x80, another shape"), (2, "entities"), (3, r"3\.json")):
        with pytest.raises(PhotoError, match=cause):
            traced.roles(tmp_path / f"{number}.jpg", lambda: None)
    assert len(leafwise.check(tmp_path).unreadable) == 3


def test_splits_keep_their_own_masks(tmp_path):
    for part in ("train", "Valid"):
        photo_at(tmp_path / f"images/{part}/1.jpg")
        save(COLOURS[TRUTH], tmp_path / f"masks/{part}/1.png")
    traced = find_traced(tmp_path)
    assert {s.part: traced.tracings[s.path].parent.name for s in traced.dataset.samples} == {
        "train": "train",
        "val": "Valid",
    }


def test_class_folders_with_a_few_stray_files_are_not_traced(tmp_path):
    for name in ("rust/1.jpg", "rust/2.jpg", "healthy/3.jpg"):
        photo_at(tmp_path / name)
    (tmp_path / "rust/1.xml").write_text(voc(), encoding="utf-8")
    (tmp_path / "rust/2.txt").write_text("taken on Tuesday")
    (tmp_path / "notes.json").write_text("{broken")
    assert find_traced(tmp_path) is None


def test_void_among_class_numbers_is_ignored(tmp_path):
    photo_at(tmp_path / "1.jpg")
    mask = TRUTH.copy()
    mask[50:60, 60:70] = 255
    save(mask, tmp_path / "1_mask.png")
    assert np.array_equal(roles_in(tmp_path), np.where(mask == 255, IGNORE, TRUTH))


def test_each_batch_has_its_own_class_names_and_coco_files_add_up(tmp_path):
    for batch, names in (("a", "leaf\nrust"), ("b", "rust\nleaf")):
        photo_at(tmp_path / batch / "1.jpg")
        (tmp_path / batch / "1.txt").write_text(yolo())
        (tmp_path / batch / "classes.txt").write_text(names)
    photo_at(tmp_path / "c/2.jpg")
    for disease in ("rust", "miner"):
        (tmp_path / f"c/{disease}.json").write_text(coco(runs, "2.jpg").replace("rust", disease))
    tracings = find_traced(tmp_path).tracings
    names = {path.parent.name: [shape.name for shape in drawing.shapes] for path, drawing in tracings.items()}
    assert names == {"a": ["leaf", "rust"], "b": ["rust", "leaf"], "c": ["leaf", "miner", "leaf", "rust"]}
