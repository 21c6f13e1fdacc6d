"""The HTTP API and its guards, on a real server on this computer."""

import io
import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import takewhile

import httpx
import pytest
from PIL import Image

import leafwise
from leafwise import LeafwiseError
from leafwise.datasets.read import read_dataset
from leafwise.names import name_key
from leafwise.progress import Progress
from leafwise.web.access import kept_token
from leafwise.web.limits import Limits

SMALL = Limits(request_bytes=2**20, files=3, other_pixels=10**6, waiting=2, silent_seconds=1)


def saved(picture, kind="JPEG", **options):
    picture.save(stream := io.BytesIO(), kind, **options)
    return stream.getvalue()


def post(client, verb, *files, **fields):
    return client.post(f"/api/{verb}", files=[("files", file) for file in files], data=fields)


@pytest.fixture(scope="module")
def client(serving, model_path):
    with serving("builtin", model_path) as server, httpx.Client(base_url=server.links[0]) as client:
        yield client


@pytest.fixture(scope="module")
def strict(serving, model_path):
    with serving(model_path, limits=SMALL) as server, httpx.Client(base_url=server.links[0]) as client:
        yield client


def test_answers_are_the_command_lines_and_one_bad_file_fails_alone(client, cli, leaf, tmp_path, model_path):
    files = [
        ("叶 1.jpg", saved(leaf)),
        ("cut.jpg", saved(leaf)[:900]),
        ("b.png", saved(leaf.rotate(90), "PNG")),
    ]
    for name, content in files:
        (tmp_path / name).write_bytes(content)
    names = [name for name, _ in files]
    for verb, fields, options in (
        ("diagnose", {"model": "drawn"}, ["--model", model_path]),
        ("diagnose", {"model": "drawn", "together": "true"}, ["--model", model_path, "--together"]),
        ("diagnose", {"crop": "bean", "lang": "zh"}, ["--crop", "bean", "--lang", "zh"]),
        ("measure", {"scale": "coffee", "pixels_per_mm": "4"}, ["--scale", "coffee", "--pixels-per-mm", "4"]),
    ):
        answer = post(client, verb, *files, **fields).json()
        assert answer == cli(verb, *names, *options, "--format", "json").json()
        assert [one["status"] == "error" for one in answer].count(True) == 1


def test_a_picture_one_pixel_thin_fails_nothing(client, leaf):
    thin = [(f"{size}.png", saved(Image.new("RGB", size), "PNG")) for size in ((3000, 2), (1, 3000))]
    for verb in ("diagnose", "measure"):
        answers = post(client, verb, *thin, ("a.jpg", saved(leaf)), pictures="true").json()
        assert len(answers) == 3 and all("photo" in one["pictures"] for one in answers)


def test_many_clients_each_get_their_own_answer(client, leaves, model):
    photos = sorted(leaves.glob("test/*/*"))
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(
            lambda p: post(client, "diagnose", (str(p), p.read_bytes()), model="drawn").json()[0], photos
        )
    assert list(answers) == [result.to_dict() for result in model.diagnose(photos)]


@pytest.mark.parametrize(
    ("verb", "fields", "status", "cause"),
    [
        ("diagnose", {"crop": "rice"}, 400, "Its crops are"),
        ("diagnose", {"model": "../x"}, 404, "builtin, drawn"),
        ("diagnose", {"togther": "true"}, 400, "togther"),
        ("measure", {"model": "drawn"}, 400, "does not measure"),
        ("measure", {"scale": __file__}, 400, "No scale"),
        ("measure", {"pixels_per_mm": "nan"}, 400, "above 0"),
        ("corrections", {"label": "rust"}, 404, "keeps no photos"),
    ],
)
def test_a_wrong_field_is_named(client, leaf, verb, fields, status, cause):
    answer = post(client, verb, ("a.jpg", saved(leaf)), **fields)
    assert (answer.status_code, cause in answer.json()["detail"]) == (status, True)


@pytest.mark.parametrize(
    "kind", ["application/json", "multipart/form-data", "multipart/form-data; boundary=x"]
)
def test_a_malformed_body_is_the_clients_fault(client, kind):
    assert (
        client.post("/api/diagnose", content=b"--x\r\n\xff", headers={"content-type": kind}).status_code
        == 400
    )


def test_an_upload_that_is_cut_short_loses_no_file_in_silence(client, leaf):
    whole = client.build_request("POST", "/api/diagnose", files=[("files", saved(leaf))] * 2)
    kind = {"content-type": whole.headers["content-type"]}
    answer = client.post("/api/diagnose", content=whole.read()[:-100], headers=kind)
    assert answer.status_code == 400 and "closing boundary" in answer.text


def test_it_describes_itself_and_loads_nothing_from_outside(client):
    assert [model["name"] for model in client.get("/api/models").json()] == ["builtin", "drawn"]
    assert client.get("/api/health").json()["status"] == "ok"
    body = client.get("/openapi.json").json()["paths"]["/api/measure"]["post"]["requestBody"]
    assert {"files", "scale"} <= set(body["content"]["multipart/form-data"]["schema"]["properties"])
    assert "default-src 'self'" in client.get("/").headers["content-security-policy"]
    assert client.get("/docs").status_code == client.get("/static/..%2Fapp.py").status_code == 404


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "example.org"},
        {"host": "192.168.1.5:8000"},
        {"host": "localhost.example.org"},
        {"origin": "http://example.org"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
    ],
)
def test_a_foreign_host_or_origin_is_refused(client, headers):
    assert client.get("/api/health", headers=headers).status_code == 403


def test_limits_on_bytes_files_and_pixels(strict, leaf):
    good, large = ("a.jpg", saved(leaf)), ("large.png", saved(Image.new("1", (2000, 2000)), "PNG"))
    for files, limit in (
        ([("a.jpg", bytes(2**20))], "1 MB"),
        ([good] * 4, "3 files"),
        ([large], "1 megapixels"),
    ):
        answer = post(strict, "diagnose", *files)
        assert (answer.status_code, limit in answer.json()["detail"]) == (413, True)
    assert [one["status"] for one in post(strict, "diagnose", large, good).json()] == ["error", "ok"]
    unstated = iter(
        [b'--x\r\nContent-Disposition: form-data; name="files"; filename="a"\r\n\r\n', bytes(2**20)]
    )
    kind = {"content-type": "multipart/form-data; boundary=x"}
    assert strict.post("/api/diagnose", content=unstated, headers=kind).status_code == 413


def test_a_full_server_says_so_and_stalled_uploads_give_up_their_places(strict, leaf):
    begun = b"POST /api/diagnose HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\nExpect: 100-continue\r\n"
    with ExitStack() as stack:
        stalled = [
            stack.enter_context(socket.create_connection(("127.0.0.1", strict.base_url.port)))
            for _ in range(2)
        ]
        for one in stalled:
            one.sendall(begun + b"Content-Type: multipart/form-data; boundary=x\r\n\r\n")
            assert b" 100 " in one.recv(99)
        answer = post(strict, "diagnose", ("a.jpg", saved(leaf)))
        assert (answer.status_code, answer.headers["retry-after"]) == (429, "1")
        assert all(b" 408 " in one.recv(999) for one in stalled)
    assert post(strict, "diagnose", ("a.jpg", saved(leaf))).status_code == 200


def test_beyond_this_computer_it_needs_a_token_that_lasts(model_path, tmp_path, monkeypatch):
    for name in ("XDG_CONFIG_HOME", "APPDATA", "HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    token = kept_token(False)
    command = [
        sys.executable,
        "-m",
        "leafwise",
        "serve",
        "--host",
        "0.0.0.0",
        "--port",
        "0",
        "--model",
        model_path,
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as server:
        try:
            lines = list(takewhile(lambda line: "--new-token" not in line, server.stdout))
            link = httpx.URL(lines[2].strip())
            assert link.params["token"] == token and sum("█" in line for line in lines) > 10
            with httpx.Client(base_url=f"http://127.0.0.1:{link.port}") as client:
                assert {client.get(path).status_code for path in ("/", "/api/models", "/?token=é")} == {401}
                bearer = {"authorization": f"Bearer {token}"}
                assert client.get("/api/health", headers=bearer | {"host": "192.168.1.5"}).status_code == 200
                assert client.get("/api/health", headers=bearer | {"host": "example.org"}).status_code == 403
                assert "HttpOnly" in client.get("/", params=link.params).headers["set-cookie"]
                assert client.get("/api/health").status_code == 200
        finally:
            server.terminate()
    assert kept_token(True) != token


def test_corrections_are_kept_without_their_place_for_the_next_training(
    serving, odd_model, leaves, leaf, tmp_path
):
    exif = Image.Exif()
    exif[0x0112], exif[0x8825] = 6, {1: "N", 2: (31.0, 2.0, 3.0)}
    tagged, kept = ("../a.jpg", saved(leaf.resize((300, 200)), exif=exif)), tmp_path / "kept"
    with serving(odd_model, collect=kept) as server, httpx.Client(base_url=server.links[0]) as client:
        post(client, "diagnose", tagged)
        assert post(client, "corrections", tagged, label="../x").status_code == 400 and not any(
            kept.iterdir()
        )
        post(client, "corrections", tagged, label="mildew")
        answers = post(client, "corrections", tagged, ("bad.jpg", b"no"), label="<script>").json()
        assert [one["status"] for one in answers] == ["ok", "error"]
        (path,) = kept.glob("*/*")
        with Image.open(path) as picture:
            assert picture.size == (200, 300) and not picture.getexif()
        for folder, label in (("rust", "<script>"), ("healthy", "healthy")):
            post(
                client,
                "corrections",
                *((p.name, p.read_bytes()) for p in leaves.glob(f"test/{folder}/*")),
                label=label,
            )
    assert sorted(map(name_key, read_dataset(kept).classes)) == ["<script>", "healthy"]

    notes = {}
    progress = type("Noting", (Progress,), {"note": lambda _, key, **values: notes.update({key: values})})()
    leafwise.train(kept, tmp_path / "next.leafwise", recipe="quick", start=odd_model, progress=progress)
    assert notes["note_classes_lost"]["names"] == "blight, mildew"


def test_faults_are_found_before_it_listens(client, model_path, tmp_path):
    (tmp_path / "advice.csv").write_text("类别;建议\n番茄早疫病;x\nrst;y", encoding="gbk")
    with pytest.raises(LeafwiseError, match="no class is named rst"):
        leafwise.serve(advice=tmp_path / "advice.csv")
    with pytest.raises(LeafwiseError, match="Cannot listen"):
        leafwise.serve(model_path, port=client.base_url.port)


def test_the_pages_table_keeps_text_as_text(client):
    table = client.post("/api/table.csv", content=json.dumps([["path", "share"], ["=cmd()", 0.5]]))
    assert table.content.decode("utf-8") == "\ufeffpath,share\r\n'=cmd(),0.5\r\n"
    assert client.post("/api/table.xlsx", content="[[{}]]").status_code == 400
