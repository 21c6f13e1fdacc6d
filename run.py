"""Sets leafwise up in ./.venv, with nothing but Python, and then runs the demo or the tests.

python run.py demo
python run.py test
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

JOBS = {"demo": (".", "leafwise", "demo"), "test": (".[dev]", "pytest")}

if len(sys.argv) < 2 or sys.argv[1] not in JOBS:
    sys.exit(__doc__)
if sys.version_info < (3, 11):  # noqa: UP036
    sys.exit("leafwise needs Python 3.11 or newer.")

os.chdir(Path(__file__).resolve().parent)
python = Path(".venv", "Scripts/python.exe" if os.name == "nt" else "bin/python")
package, *command = JOBS[sys.argv[1]]
if not python.exists():
    venv.create(".venv", with_pip=True)
print("Installing into .venv ...", flush=True)
sys.exit(
    subprocess.call([python, "-m", "pip", "install", "--quiet", "--editable", package])
    or subprocess.call([python, "-m", *command, *sys.argv[2:]])
)
