"""The server on loopback: speed beside a FastAPI wrapper around Ultralytics, load, and the page's shrinking.

python benchmarks/serving.py DATA [--parts speed load shrinking] [--peers PYTHON]
"""

import asyncio
import io
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from statistics import median

import numpy as np
from common import PEERS, arguments, row
from PIL import Image

import leafwise

OURS = sys.executable, "-m", "leafwise", "serve", "--port"
ISOLATED = "LEAFWISE_BENCHMARK_ISOLATED"
PORT = 8765


@contextmanager
def running(*command):
    with subprocess.Popen([*command, str(PORT)], stdout=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", PORT)):
                        break
                time.sleep(0.2)
            yield server
        finally:
            server.terminate()


async def client(uploads, seconds, verb="diagnose"):
    """(name, status, body, seconds) of each request. By hand, so as to leave the cores to the server."""
    (reader, writer), until, answers = (
        await asyncio.open_connection("127.0.0.1", PORT),
        time.monotonic() + seconds,
        [],
    )
    for name, content in uploads:
        if (began := time.monotonic()) > until:
            break
        part = f'--cut\r\nContent-Disposition: form-data; name="files"; filename="{name}"\r\n\r\n'
        body = part.encode() + content + b"\r\n--cut--\r\n"
        head = f"POST /api/{verb} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n"
        writer.write(f"{head}Content-Type: multipart/form-data; boundary=cut\r\n\r\n".encode() + body)
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        body = await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
        answers.append((name, int(head.split()[1]), body, time.monotonic() - began))
    writer.close()
    return answers


def ask(each_clients_uploads, seconds, verb="diagnose"):
    async def together():
        return await asyncio.gather(*(client(cycle(own), seconds, verb) for own in each_clients_uploads))

    return [answer for own in asyncio.run(together()) for answer in own]


def small_photos():
    return [(str(n), path.read_bytes()) for n, path in enumerate(sorted(data.glob("tomato/test/*/*")))]


def enlarged(path):
    """As a 12-megapixel JPEG, with a sensor's grain."""
    pixels, stream = np.asarray(Image.open(path).convert("RGB").resize((4000, 3000))), io.BytesIO()
    grain = np.random.default_rng(0).integers(-4, 5, (3000, 4000, 1), np.int16)
    Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8)).save(stream, "JPEG", quality=90)
    return stream.getvalue()


def speed():
    small, large = (
        small_photos(),
        [("large", enlarged(p)) for p in sorted(data.glob("tomato/test/*/*"))[::100]],
    )
    row("", "256 px, 8 clients, requests a second", "256 px, alone, ms", "12 megapixels, alone, ms")
    for name, command in (("leafwise", OURS), ("Ultralytics", (given.peers, PEERS / "ultralytics_serve.py"))):
        with running(*command):
            ask([small], 1)
            answers = ask([small[n::8] for n in range(8)], 10)
            assert {status for _, status, _, _ in answers} == {200}
            alone = (
                1000 * median(answer[3] for answer in ask([photos], 4)) for photos in (small[::5], large)
            )
            row(name, len(answers) / 10, *(f"{each:.1f}" for each in alone))
            if name == "leafwise":
                alone = (
                    1000 * median(a[3] for a in ask([photos], 3, "measure")) for photos in (small[::5], large)
                )
                row("leafwise, measure", "", *(f"{each:.1f}" for each in alone))


def load():
    good, bomb = small_photos(), io.BytesIO()
    Image.new("1", (12000, 12000)).save(bomb, "PNG")
    bad = [
        ("cut", good[0][1][:3000]),
        ("empty", b""),
        ("noise", os.urandom(200_000)),
        ("bomb", bomb.getvalue()),
    ]
    right = dict(
        zip(dict(good), (r.to_dict() for r in leafwise.diagnose([own for _, own in good])), strict=True)
    )
    with running(*OURS) as server:
        for _ in range(4):
            answers = ask([bad] * 3 + [good[n::29] for n in range(29)], 30)
            found = [(name, json.loads(body)[0]) for name, status, body, _ in answers if status == 200]
            wrong = sum(
                one != right[name] | {"path": name} if name in right else one["status"] != "error"
                for name, one in found
            )
            memory = Path(f"/proc/{server.pid}/status").read_text().split("VmRSS:")[1].split()[0]
            row(
                dict(Counter(answer[1] for answer in answers)),
                f"{wrong} mixed up",
                f"{int(memory) / 1024:.0f} MB",
            )


def shrinking():
    from playwright.sync_api import sync_playwright

    photos = [*sorted(data.glob("field/test/*/*"))[::5], *sorted(data.glob("tomato/test/*/*"))[::25]]
    both = """async () => {
        const api = await import("/static/api.js"), [model] = await api.get("/api/models");
        const [file] = document.getElementById("probe").files;
        const [[whole], [asked]] = [await api.post("diagnose", [file], {}), await api.diagnose([file], model, {})];
        return [whole.label === asked.label && whole.status === asked.status, (await api.shrunk(file, model.shrink_to)).size / file.size];
    }"""  # noqa: E501
    with running(*OURS), sync_playwright() as playwright:
        page, results = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
        page.goto(f"http://127.0.0.1:{PORT}")
        page.evaluate("document.body.insertAdjacentHTML('beforeend', '<input type=file id=probe>')")
        for photo in photos:
            Path("large.jpg").write_bytes(enlarged(photo))
            page.set_input_files("#probe", "large.jpg")
            results.append(page.evaluate(both))
    same, sizes = zip(*results, strict=True)
    row(f"the same answer for {sum(same)} of {len(same)}", f"{median(sizes):.0%} of the bytes")


if __name__ == "__main__":
    if ISOLATED not in os.environ:  # With loopback alone: the peer sends analytics.
        up = "import fcntl, socket, struct;"
        up += "fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 1))"
        shell = f'"$0" -c "{up}" && exec "$0" "$@"'
        os.execvpe(
            "unshare",
            ["unshare", "-rn", "sh", "-c", shell, sys.executable, *sys.argv],
            os.environ | {ISOLATED: "1"},
        )
    parts = {"speed": speed, "load": load, "shrinking": shrinking}
    given = arguments(__doc__, parts=list(parts))
    data = given.data
    for part in given.parts:
        parts[part]()
