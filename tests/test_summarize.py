import calendar
import csv
import json

import pytest

import leafwise
from leafwise import LeafwiseError
from leafwise.reports.tables import write_table


@pytest.fixture
def trial(tmp_path):
    def run(results, sheet, by="variety", **options):
        (tmp_path / "results.csv").write_text(results, encoding="utf-8")
        (tmp_path / "sheet.csv").write_text(sheet, encoding="utf-8")
        return leafwise.summarize(tmp_path / "results.csv", tmp_path / "sheet.csv", by, **options)

    return run


RESULTS = "path,leaf,severity_percent\nx/a.jpg,1,0\nx/a.jpg,2,10\nx/a.jpg,3,20\nx/b.jpg,1,30\nx/c.jpg,1,4\n"
SHEET = "File,Variety,Rep\na.jpg,V10,1\nB,v10 ,2\nD:\\x\\c.jpg,V2,1\n"


def test_replicates_not_leaves_are_the_unit(trial):
    summary = trial(RESULTS, SHEET, resistance="1,5,25,50,75")
    few, many = summary.rows
    assert (many.by, many.leaves, many.n, many.resistance) == ({"Variety": "V10"}, 4, 2, "MR")
    assert (many.mean_severity, many.standard_error) == (20, 10)
    assert many.incidence_percent == pytest.approx((200 / 3 + 100) / 2, abs=1e-3)
    assert many.severity_index == pytest.approx(100 * ((0 + 3 + 4) / 3 + 5) / 2 / 11, abs=1e-3)
    assert (few.standard_error, few.resistance, summary.unjoined) == (None, "R", [])


def test_a_sheet_from_a_chinese_excel(trial, tmp_path):
    clean = trial(RESULTS, SHEET).rows
    text = "2026 试验\n\n图片;品种;重复\na.jpg;V10;1,0\n\nb.jpg;V10;2\nc.jpg;V2;1\n"
    (tmp_path / "gbk.csv").write_bytes(text.encode("gbk"))
    rows = leafwise.summarize(tmp_path / "results.csv", tmp_path / "gbk.csv", "品种").rows
    assert [list(row.to_dict().values()) for row in rows] == [list(row.to_dict().values()) for row in clean]


def test_the_index_of_grades_needs_the_top_of_their_scale(trial):
    grades = [2, 3, 1, 1, 3, 4, 5, 0, 2, 5, 2, 1]
    results = "file,grade\n" + "".join(f"{n}.jpg,{grade}\n" for n, grade in enumerate(grades))
    sheet = "file,variety\n" + "".join(f"{n}.jpg,A\n" for n in range(12))
    assert trial(results, sheet).rows[0].severity_index is None
    (row,) = trial(results, sheet, top_grade=6).rows
    assert (row.severity_index, row.incidence_percent) == pytest.approx((40.28, 100 * 11 / 12), abs=0.005)
    with pytest.raises(LeafwiseError, match="above the top grade"):
        trial(results, sheet, top_grade=4)


DATES = [(5, 25), (6, 1), (6, 8), (6, 15), (6, 22), (6, 29), (7, 6)]
CURVE = "path,severity_percent\n" + "".join(
    f"{n}.jpg,{p}\n" for n, p in enumerate([8, 13, 78, 92, 99, 99.5, 99.9])
)


@pytest.mark.parametrize(
    "form",
    [
        "2026-{m:02}-{d:02}",
        "2026/{m}/{d} 0:00",
        "{d}.{m}.2026",
        "{m}/{d}/2026",
        "2026年{m}月{d}日",
        "{day}",
        "{d} {name} 2026",
        "{d}-{name}-26",
    ],
)
def test_audpc_whatever_the_dates_look_like(trial, form):
    rows = [
        f"{n}.jpg,A,{form.format(m=m, d=d, day=7 * n, name=calendar.month_abbr[m])}\n"
        for n, (m, d) in enumerate(DATES)
    ]
    (row,) = trial(CURVE, "file,variety,date\n" + "".join(rows[::-1])).rows
    assert (row.audpc, row.audpc_days, row.mean_severity) == (3048.15, 42, 99.9)


def test_dates_that_read_two_ways_are_refused(trial):
    with pytest.raises(LeafwiseError, match="day first or month first"):
        trial(CURVE, "file,variety,date\n0.jpg,A,01/06/2026\n1.jpg,A,08/06/2026\n")


def test_what_does_not_join_is_listed_and_a_missed_leaf_shifts_nobody(trial):
    sheet = (
        "file,leaf,variety\n"
        + "".join(f"a.jpg,{n},V{n}\n" for n in range(1, 5))
        + "b.jpg,1,V1\nz.jpg,1,V1\nc.jpg,1,\n"
    )
    summary = trial(RESULTS, sheet)
    assert [(row.by, row.mean_severity) for row in summary.rows] == [({"variety": "V1"}, 30)]
    listed = "\n".join(summary.unjoined)
    assert listed.count("none is joined") == 4
    assert "no result for z.jpg" in listed and "row 8: no variety" in listed and "leaf 1 of x/c.jpg" in listed


@pytest.mark.parametrize(
    ("results", "sheet", "cause"),
    [
        (RESULTS + "y/a.jpg,1,5\n", SHEET, "could be any of"),
        (RESULTS + "x/a.jpg,1,5\n", SHEET, "twice"),
        (RESULTS + "x/d.jpg,1,120\n", SHEET, "from 0 to 100"),
        (RESULTS, SHEET + "a.jpg,V3,1\n", "listed earlier"),
        (RESULTS, SHEET.replace("Variety", "cultivar"), "cultivar"),
        (RESULTS, "file,variety\nq.jpg,A\n", "No row"),
    ],
)
def test_what_is_ambiguous_is_refused(trial, results, sheet, cause):
    with pytest.raises(LeafwiseError, match=cause):
        trial(results, sheet)


def test_the_command_saves_a_table_and_curves(cli, tmp_path):
    leaves = [
        {"path": f"{n}.jpg", "leaf": 1, "severity_percent": 10 * n, "scale": "china-0-9", "leaf_area_mm2": 90}
        | {"lesions": [{"diameter_mm": n}, {"diameter_mm": 3 * n}]}
        for n in (1, 2, 3)
    ]
    (tmp_path / "r.json").write_text(json.dumps(leaves))
    (tmp_path / "s.csv").write_text("file,variety,spray,day\n1.jpg,=cmd(),no,0\n2.jpg,=cmd(),no,10\n")
    words = "summarize r.json --sheet s.csv --by variety spray --resistance R=3,S --resistance-by diameter"
    done = cli(*words.split(), "--out", "t.csv", "--format", "json")
    (row,) = done.json()
    assert (done.returncode, "3.jpg" in done.stderr) == (1, True)
    assert (row["spray"], row["audpc"], row["lesion_diameter_mm"], row["resistance"]) == ("no", 150, 4, "S")
    assert row["severity_index"] == pytest.approx(100 * 5 / 9, abs=1e-3)
    assert (
        next(csv.DictReader((tmp_path / "t.csv").read_text("utf-8-sig").splitlines()))["variety"] == "'=cmd()"
    )
    assert (tmp_path / "t.curves.png").exists() and "150.00" in cli(*words.split()).stdout
    assert cli(*words.split(), "--out", "s.csv").returncode == 2


def test_excel_percent_cells_are_not_read_as_fractions_of_a_percent(tmp_path):
    write_table(tmp_path / "r.xlsx", [("file", "severity", "variety"), ("a", 0.45, "A"), ("b", 0.8, "B")])
    with pytest.raises(LeafwiseError, match="could mean 45%"):
        leafwise.summarize(tmp_path / "r.xlsx", tmp_path / "r.xlsx", "variety")


def test_dates_are_never_pooled_unasked(trial):
    sheet = "file,variety,date,Week no\n0.jpg,A,2026-01-01,1\n1.jpg,A,2026-01-01,3\n"
    with pytest.raises(LeafwiseError, match="Week no"):
        trial(CURVE, sheet)
    assert trial(CURVE, sheet, date="week no").rows[0].audpc == 21
    assert trial(CURVE, sheet, date="none").rows[0].mean_severity == 10.5


def test_audpc_is_of_the_replicates_that_have_every_date(trial):
    sheet = "file,variety,rep,day\n0.jpg,A,1,0\n1.jpg,A,1,10\n3.jpg,A,2,0\n"
    assert trial(CURVE, sheet).rows[0].audpc == 105


@pytest.mark.parametrize("rest", ["", "a.jpg,3,V3\na.jpg,4,\n"])
def test_any_other_count_of_leaves_joins_none_of_them(trial, rest):
    summary = trial(RESULTS, "file,Leaf #,variety\nb.jpg,1,V0\na.jpg,1,V1\na.jpg,2,V2\n" + rest)
    assert [row.by["variety"] for row in summary.rows] == ["V0"]


def test_a_row_does_not_join_another_folders_photo(trial):
    assert len(trial(RESULTS, "file,variety\nx/a.jpg,A\ny/b.jpg,B\n").rows) == 1
