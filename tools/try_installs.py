"""Installs the last commit as a new user would, outside the checkout, and uses it.

    python tools/try_installs.py [wheel git readme train]

`train` downloads torch and one network's weights.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import venv
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

CHECKOUT = Path(__file__).resolve().parents[1]


def run(*command, cwd=None, shell=False):
    print("$", *command, flush=True)
    done = subprocess.run(
        command[0] if shell else command, cwd=cwd, shell=shell, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(done.stderr[-3000:] + done.stdout[-9000:])
    return done.stdout


def installed(requirement):
    """The `leafwise` command of a new environment."""
    venv.create("environment", with_pip=True)
    python = Path("environment/bin/python").absolute()
    run(python, "-m", "pip", "install", requirement)
    assert "torch" not in run(python, "-m", "pip", "list")
    return python.with_name("leafwise")


def use(leafwise):
    run(leafwise, "demo")
    for verb, photos in (("check", "train"), ("diagnose", "new"), ("measure", "tray.jpg")):
        assert json.loads(run(leafwise, verb, f"leafwise-demo/{photos}", "--format", "json"))
    with subprocess.Popen([leafwise, "serve", "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            link = re.search(r"http://[\d.:]+/", server.stdout.readline())[0]
            for page in ("", "static/app.js", "api/models"):
                assert build_opener(ProxyHandler({})).open(link + page).read()
        finally:
            server.terminate()


def built_wheel():
    run("git", "clone", CHECKOUT, "clone")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "./clone")
    return next(Path().glob("*.whl")).absolute()


def wheel():
    use(installed(built_wheel()))


def git():
    use(installed(f"git+{CHECKOUT.as_uri()}"))


def readme():
    run("git", "clone", CHECKOUT, "clone")
    for job in ("demo", "test"):
        print(run(sys.executable, "run.py", job, cwd="clone").splitlines()[-1])


def train():
    """By the command that the refusal names."""
    leafwise = installed(built_wheel())
    run(leafwise, "demo")
    command = [leafwise, "train", "leafwise-demo/train", "--out", "m.leafwise", "--recipe", "default"]
    run(
        re.search("`(.*pip install.*?)`", subprocess.run(command, capture_output=True, text=True).stderr)[1],
        shell=True,
    )
    print(run(*command), run(leafwise, "evaluate", "m.leafwise", "leafwise-demo/test"))


if __name__ == "__main__":
    for name in ("PYTHONPATH", "LEAFWISE_DATA"):
        os.environ.pop(name, None)
    ways = {way.__name__: way for way in (wheel, git, readme, train)}
    for name in sys.argv[1:] or ways:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            ways[name]()
            os.chdir(CHECKOUT)
        print(name, "works")
