import os
import shutil
import tempfile
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def bare_module(tmp_path):
    """Scripts can `import bare`."""
    shutil.copy(Path(__file__).with_name("bare.py"), tmp_path)


@pytest.fixture(autouse=True)
def leaves_nothing_behind(monkeypatch):
    # Short, as it has to hold a socket.
    with tempfile.TemporaryDirectory(prefix="launch-") as folder:
        monkeypatch.setenv("TMPDIR", folder)
        yield
        # torchrun always leaves its logs.
        assert [name for name in os.listdir(folder) if not name.startswith("torch")] == []
        assert [p for p in Path("/proc").glob("[0-9]*") if runs_with(p, folder)] == []


def runs_with(process, folder):
    try:
        return f"RANKWISE_SIM_SOCKET={folder}/".encode() in (process / "environ").read_bytes()
    except OSError:
        return False
