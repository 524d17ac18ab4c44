"""They test the installed wheel. CISTERN_TEST_DRIVER names the simulated CUDA driver."""

import os
import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def driver():
    if "CISTERN_TEST_DRIVER" not in os.environ:
        pytest.skip("no simulated driver is named")
    return f"driver={os.environ['CISTERN_TEST_DRIVER']}"


@pytest.fixture(params=["os", "device", "pinned", "managed"])
def spec(request):
    if request.param == "os":
        return "os"
    return f"cuda:0,memory={request.param},{request.getfixturevalue('driver')}"


@pytest.fixture
def python(tmp_path):
    """Runs a script in a new process, and returns what it printed."""

    def run(source, *before, arguments=(), code=0):
        script = tmp_path / "script.py"
        script.write_text(textwrap.dedent(source))
        outcome = subprocess.run(
            [sys.executable, *before, script, *arguments],
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        assert outcome.returncode == code, outcome.stdout + outcome.stderr
        return outcome.stdout + outcome.stderr

    return run
