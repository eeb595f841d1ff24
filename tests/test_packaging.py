import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import deepxplore as dx
from helpers import ROOT

pytestmark = pytest.mark.slow


def test_a_built_wheel_runs_outside_the_checkout():
    ignored = shutil.ignore_patterns(".*", "build", "*.egg-info", "generated_inputs", "results")
    shutil.copytree(ROOT, "source", ignore=ignored)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", "dist", "source"]
    subprocess.run(build, check=True, capture_output=True)
    [wheel] = Path("dist").iterdir()
    shutil.unpack_archive(wheel, "site", "zip")
    for folder in ("common/deepxplore", *(path.parent.name for path in ROOT.glob("*/gen_diff.py"))):
        package = "deepxplore" if "/" in folder else f"deepxplore_datasets/{folder.lower()}"
        for path in (ROOT / folder).rglob("*"):
            if path.is_file() and not {"__pycache__", "generated_inputs"} & set(path.parts):
                assert Path("site", package, path.relative_to(ROOT / folder)).is_file()
    script = "import deepxplore.cli as c; assert 'site' in c.__file__.split('/'); exit(c.main())"
    words = ["run", "--dataset", "mnist", "--max-seeds", "20", "--out", "run"]
    environment = os.environ | {"PYTHONPATH": str(Path("site").resolve())}
    subprocess.run([sys.executable, "-c", script, *words], check=True, env=environment)
    assert dx.Run("run").counts["found"] > 0
