import csv
import io
import json

import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from leafwise import LeafwiseError
from leafwise.datasets.read import read_dataset

ROWS = [("1.jpg", "锈病", "2"), ("2.jpg", "健康", "0"), ("3.jpg", "锈病", "2.5")]


def contents(dataset):
    return [(sample.path.name, sample.label, sample.grade) for sample in dataset.samples]


@pytest.fixture
def read_table(touch):
    root = touch("photos/1.jpg", "photos/2.jpg", "photos/3.jpg")

    def read(text, encoding="utf-8"):
        (root / "labels.csv").write_bytes(text.encode(encoding))
        return read_dataset(root, root / "labels.csv")

    return read


def test_splits_in_any_case_inside_a_wrapper_with_clutter(touch):
    root = touch(
        *("set/Train/Rust/1.jpg", "set/Train/ok/2.JPEG", "set/VALID/rust/3.jpg", "set/test/RUST/4.png"),
        *(
            "__MACOSX/set/._1.jpg",
            "set/Train/.ipynb_checkpoints/5.jpg",
            "set/Train/ok/._2.jpg",
            "set/.DS_Store",
        ),
    )
    found = {(s.path.stem, s.label, s.part) for s in read_dataset(root).samples}
    assert found == {
        ("1", "Rust", "train"),
        ("2", "ok", "train"),
        ("3", "Rust", "val"),
        ("4", "Rust", "test"),
    }


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a/1.jpg", "a/2.jpg"], "only one class"),
        (["a/1.jpg", "a/2.jpg", "b/1.jpg"], "Fewer than two .*: b"),
        (["a/1.jpg", "a/2.jpg", "b/1.jpg", "b/2.jpg", "c/Thumbs.db"], "No photos for: c"),
        (["1.jpg"], "No class folders"),
        (["train/a/1.jpg", "b/1.jpg"], "both split folders"),
    ],
)
def test_sets_that_cannot_be_trained_on(touch, names, message):
    with pytest.raises(LeafwiseError, match=message):
        read_dataset(touch(*names)).require_trainable()


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("image,disease,grade\n1.jpg,锈病,2\n2.jpg,健康,0\n3.jpg,锈病,2.5\n", "utf-8-sig"),
        ("图片,病害,等级\r\n1.jpg,锈病,2\r\n2.jpg,健康,0\r\n3.jpg,锈病,2.5\r\n", "gbk"),
        ("Trial, 2026: image list\n\nImage;Label;Grade\n1;锈病;2,0\n;;\n2;健康;0\n3;锈病;2,50\n", "utf-8"),
        (
            "file\tclass\tgrade\nC:\\old\\photos\\3.JPG\t锈病\t2.5\n1.jpg\t锈病\t2\nphotos\\2\t健康\t0",
            "utf-16",
        ),
    ],
)
def test_tables_as_excel_saves_them(read_table, text, encoding):
    assert contents(read_table(text, encoding)) == ROWS


def test_a_spreadsheet_with_numbers_for_names(touch):
    root = touch("1.jpg", "2.jpg", "3.jpg")
    with xlsxwriter.Workbook(root / "labels.xlsx") as book:
        book.add_worksheet().write(0, 0, "Notes")
        sheet = book.add_worksheet()
        for n, row in enumerate(
            [["Trial"], [], ["图片", "disease", "grade"], [1, "锈病", 2], [2, "健康", 0], [3, "锈病", 2.5]]
        ):
            sheet.write_row(n, 1, row)
    assert contents(read_dataset(root, root / "labels.xlsx")) == ROWS


def test_a_merged_cell_holds_for_each_of_its_rows(touch):
    root = touch("1.jpg", "2.jpg", "3.jpg")
    with xlsxwriter.Workbook(root / "labels.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range("B2:C2", "Trial")
        sheet.write_column("B3", ["image", 1, 2, 3])
        sheet.write_column("C3", ["label", "a"])
        sheet.merge_range("C5:C6", "b")
    assert [sample.label for sample in read_dataset(root, root / "labels.xlsx").samples] == ["a", "b", "b"]


def test_a_stray_cell_far_from_the_table_is_named(touch):
    root = touch("1.jpg")
    with xlsxwriter.Workbook(root / "labels.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["image", "label"])
        sheet.write("XFD1048576", "x")
    with pytest.raises(LeafwiseError, match="column XFD and row 1048576, past the limit"):
        read_dataset(root, root / "labels.xlsx")


def test_unmatched_rows_are_listed_and_unlabelled_photos_counted(read_table):
    dataset = read_table("image,label\n1.jpg,a\n9.jpg,b\n")
    assert (dataset.rows_without_photo, dataset.unlabelled_photos) == (["row 3: 9.jpg"], 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1.jpg,a\n2.jpg,b\n", "no header"),
        ("image,x,y\n1.jpg,a,b\n", "could be the label"),
        ("image,label\n1.jpg,a\n1.jpg,b\n", "row 3.*listed earlier"),
        ("image,label\n1.jpg,spot, early\n", "more cells"),
        ("image,label,split\n1.jpg,a,maybe\n", "not train, val or test"),
    ],
)
def test_ambiguous_tables_name_the_cause(read_table, text, message):
    with pytest.raises(LeafwiseError, match=message):
        read_table(text)


def test_a_name_in_two_folders_needs_its_folder(touch):
    root = touch("a/1.jpg", "b/1.jpg")
    (root / "t.csv").write_text("image,label\n1.jpg,x\n")
    with pytest.raises(LeafwiseError, match="could be any of"):
        read_dataset(root, root / "t.csv")
    (root / "t.csv").write_text("image,label\nb/1.jpg,x\n")
    assert [s.path for s in read_dataset(root, root / "t.csv").samples] == [root / "b" / "1.jpg"]


@given(
    label=st.text("ab ,;\"|'锈病=", min_size=1).map(str.strip).filter(bool),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    noise=st.binary(max_size=60),
)
def test_any_label_survives_and_any_damage_is_a_clear_error(
    tmp_path_factory, label, delimiter, quoting, noise
):
    root, text = tmp_path_factory.mktemp("table"), io.StringIO()
    (root / "1.jpg").touch()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([("image", "label"), ("1.jpg", label)])
    (root / "t.csv").write_bytes(text.getvalue().encode())
    assert read_dataset(root, root / "t.csv").classes == [label]
    (root / "t.csv").write_bytes(b"image,label\n" + noise)
    with pytest.raises(LeafwiseError):
        read_dataset(root, root / "t.csv")


def test_challenger_json_with_names_grades_and_a_filter(touch):
    root = touch("1.jpg", "2.jpg", "3.jpg")
    (root / "a.json").write_text(
        json.dumps([{"image_id": f"{n}.jpg", "disease_class": 40 + n} for n in (1, 2, 3)])
    )
    names = "41,Tomato healthy,番茄健康\n42,Blight? general,疫病一般\n43,Blight serious,疫病严重"
    (root / "names.csv").write_bytes(names.encode("gbk"))

    def read(classes=None):
        return contents(read_dataset(root, root / "a.json", root / "names.csv", classes))

    assert read() == [
        ("1.jpg", "Tomato healthy", None),
        ("2.jpg", "Blight", "general"),
        ("3.jpg", "Blight", "serious"),
    ]
    assert read("blight") == read("42,43") == read(["疫病"]) == read()[1:]
    with pytest.raises(LeafwiseError, match="no photos for 'rust'"):
        read("rust")


def test_real_tables(real_data):
    coffee = read_dataset(real_data / "coffee/train", real_data / "coffee-grades/train.csv")
    assert (len(coffee.samples), coffee.grades) == (1181, list("01234"))
    grades = real_data / "tomato-grades"
    tomato = read_dataset(real_data / "tomato/test", grades / "test_annotations.json", grades / "labels.csv")
    assert (len(tomato.samples), len({(s.label, s.grade) for s in tomato.samples})) == (439, 14)


def test_a_missing_photo_is_not_taken_from_another_class(touch):
    root = touch("healthy/1.jpg", "rust/2.jpg")
    (root / "t.csv").write_text("image;label;area, cm2\nrust/1.jpg;rust;1\nrust/2.jpg;rust;2,5\n")
    dataset = read_dataset(root, root / "t.csv")
    assert (contents(dataset), dataset.rows_without_photo) == (
        [("2.jpg", "rust", None)],
        ["row 2: rust/1.jpg"],
    )


def test_padded_ids_and_commas_in_class_names(touch):
    root = touch("set/01/a.jpg", "set/02/b.jpg")
    (root / "ids.csv").write_text('01,"Pepper,_bell"\n2,rust\n')
    assert read_dataset(root / "set", None, root / "ids.csv", "Pepper,_bell").classes == ["Pepper,_bell"]


def test_a_row_for_a_folder_that_is_not_here_labels_no_namesake(touch):
    root = touch("site-a/1.jpg", "site-a/2.jpg")
    (root / "t.csv").write_text("image,label\nsite-a/1.jpg,R\nsite-b/2.jpg,S\n")
    dataset = read_dataset(root, root / "t.csv")
    assert (dataset.classes, dataset.rows_without_photo) == (["R"], ["row 3: site-b/2.jpg"])


def test_class_ids_may_follow_their_names(touch):
    root = touch("set/1/a.jpg", "set/2/b.jpg")
    (root / "ids.csv").write_text("name,id\nrust,1\nblight,2\n")
    assert read_dataset(root / "set", None, root / "ids.csv").classes == ["blight", "rust"]
