import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory needs Linux")
def test_a_damaged_file_of_any_kind_is_read_or_refused():
    script = Path(__file__).with_name("fuzzing.py")
    done = subprocess.run([sys.executable, script, "20"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
