"""The package's structure: what the wheel holds, and which package may import which."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = [path.parent.name for path in ROOT.glob("*/__init__.py")]


def copy_package(directory):
    """Copy the source as `directory`/inshuman, and return that."""
    package = directory / "inshuman"
    for name in PACKAGES:
        shutil.copytree(ROOT / name, package / name, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for name in ("__init__.py", "api.py", "py.typed", "prefect.yaml"):
        shutil.copy(ROOT / name, package)
    return package


def lint_imports(directory):
    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache", ROOT / "pyproject.toml"]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True)


def test_imports_follow_the_layers(tmp_path):
    package = copy_package(tmp_path)
    result = lint_imports(tmp_path)
    assert result.returncode == 0, result.stdout
    (package / "storage/upward.py").write_text("from ..tasks import gates\n")
    assert "inshuman.storage.upward -> inshuman.tasks.gates" in lint_imports(tmp_path).stdout


def test_tasks_has_no_loose_module():
    assert [path.name for path in (ROOT / "tasks").glob("*.py")] == ["__init__.py"]


def test_the_wheel_holds_every_source_file_and_nothing_under_a_bare_name(tmp_path):
    package = copy_package(tmp_path)
    expected = {path.relative_to(tmp_path).as_posix() for path in package.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, package)
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, package], check=True)
    names = zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist()
    assert {name for name in names if ".dist-info/" not in name} == expected
