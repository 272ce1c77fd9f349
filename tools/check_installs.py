"""Installs the last commit in every supported way, and runs the quickstart outside the checkout.

    python tools/check_installs.py python3.11 python3.12 python3.13

For each interpreter it installs a wheel, an sdist and the git repository, each into a new environment, and
runs them with the oldest and the newest NumPy. It needs Linux, git, a C compiler and a package index.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FIRST_NUMPY_WHEELS = {"3.13": "2.1"}  # By version of Python.
# What the quickstart does not reach: the vendored OpenBLAS, and the headers that native code includes.
PROBE = """
import sys
import numpy as np
import branchwise as bw

assert bw.__file__.startswith(sys.prefix), bw.__file__
solve = bw.function(lambda a: np.tanh(np.linalg.solve(a, a @ a)))
a = np.eye(3) + 0.25
is_native = solve.trace(a).compile()
np.testing.assert_allclose(solve(a), np.tanh(a))
print(np.__version__, "native" if is_native else "VM")
"""


def run(*command: str | Path, cwd: Path | None = None, **variables: str) -> str:
    """Return a command's output, or show it and exit if the command fails."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | variables
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"FAILED: {' '.join(map(str, command))}\n{done.stdout}{done.stderr}")
    return done.stdout.strip()


class Environment:
    """A new virtual environment."""

    def __init__(self, interpreter: str, folder: Path) -> None:
        run(interpreter, "-m", "venv", folder)
        self.folder = folder
        self.python = folder / "bin" / "python"

    def install(self, *arguments: str | Path) -> None:
        """Run `pip install`. Without its cache, pip cannot reuse a wheel that it built earlier."""
        run(self.python, "-m", "pip", "install", "--no-cache-dir", "--no-compile", *arguments)

    def check(self, label: str, quickstart: Path, tier: str, **variables: str) -> None:
        """Run the quickstart, then the probe, which must run on `tier`."""
        run(self.python, quickstart, cwd=self.folder, **variables)
        probe = self.folder / "probe.py"
        probe.write_text(PROBE)
        numpy_version, actual_tier = run(self.python, probe, cwd=self.folder, **variables).split()
        if actual_tier != tier:
            sys.exit(f"FAILED: {label} ran on the tier {actual_tier!r}, not {tier!r}")
        print(f"ok  {run(self.python, '--version')}, NumPy {numpy_version}, {label}", flush=True)


def oldest_numpy(checkout: Path, interpreter: str) -> str:
    """Return the requirement for the first NumPy that we allow and that supports this Python."""
    project = tomllib.loads((checkout / "pyproject.toml").read_text())["project"]
    floor = next(name for name in project["dependencies"] if name.startswith("numpy>=")).partition(">=")[2]
    python = run(interpreter, "-c", "import sysconfig; print(sysconfig.get_python_version())")
    versions = floor, FIRST_NUMPY_WHEELS.get(python, floor)
    return "numpy==" + max(versions, key=lambda version: [int(part) for part in version.split(".")])


def require_same(archive: Path, found: set[str], expected: set[str]) -> None:
    """Exit unless an archive holds exactly the expected files."""
    if found != expected:
        sys.exit(f"FAILED: {archive.name} lacks {expected - found} and should not have {found - expected}")


def check_sdist(sdist: Path, tracked: set[str]) -> None:
    """An sdist holds every tracked file but the hidden ones, and its metadata."""
    with tarfile.open(sdist) as archive:
        names = {member.name.partition("/")[2] for member in archive if member.isfile()}
    found = {name for name in names if ".egg-info/" not in name} - {"PKG-INFO", "setup.cfg"}
    require_same(sdist, found, {name for name in tracked if not name.startswith(".")})


def check_wheel(wheel: Path, tracked: set[str]) -> None:
    """A wheel holds the Python files, the engine, and one copy of OpenBLAS with its licence."""
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name and name[-1] != "/"}
    found = {name for name in names if not name.startswith(("branchwise/_libs/lib", "branchwise/_engine.c"))}
    sources = {name.removeprefix("python/") for name in tracked if name.startswith("python/")}
    require_same(wheel, found, sources | {"branchwise/_libs/LICENSE.txt"})


def build(interpreter: str, checkout: Path, folder: Path) -> tuple[Path, Path, Path]:
    """Return an sdist, a wheel built from it, and that wheel as auditwheel repairs it."""
    tools = Environment(interpreter, folder / "tools")
    tools.install("build", "auditwheel", "patchelf")
    run(tools.python, "-m", "build", "--outdir", folder, checkout)
    (sdist,), (wheel,) = folder.glob("*.tar.gz"), folder.glob("*.whl")
    path = f"{tools.python.parent}{os.pathsep}{os.environ['PATH']}"
    run(tools.python, "-m", "auditwheel", "repair", "--wheel-dir", folder / "repaired", wheel, PATH=path)
    (repaired,) = folder.glob("repaired/*.whl")
    tracked = set(run("git", "ls-files", cwd=checkout).splitlines())
    check_sdist(sdist, tracked)
    check_wheel(wheel, tracked)
    check_wheel(repaired, tracked)
    return sdist, wheel, repaired


def check_interpreter(interpreter: str, checkout: Path, folder: Path) -> None:
    """Try every way to install with one Python."""
    quickstart = Path(shutil.copy(checkout / "examples" / "quickstart.py", folder))
    sdist, wheel, repaired = build(interpreter, checkout, folder)
    for label, source in {"wheel": wheel, "sdist": sdist, "git": f"git+{checkout.as_uri()}"}.items():
        environment = Environment(interpreter, folder / label)
        environment.install("--only-binary=numpy", source, oldest_numpy(checkout, interpreter))
        environment.check(label, quickstart, "native")
        environment.install("--upgrade", "numpy")
        environment.check(label, quickstart, "native")

    bare = Environment(interpreter, folder / "bare")
    path = str(bare.python.parent)
    run(bare.python, "-m", "pip", "install", "--no-compile", repaired, PATH=path, CC="false")
    bare.check(f"{repaired.name} without a compiler", quickstart, "VM", PATH=path, BRANCHWISE_CC="")


def main() -> None:
    """Check each interpreter that is named on the command line."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("interpreters", nargs="+")
    interpreters = parser.parse_args().interpreters
    with tempfile.TemporaryDirectory() as scratch:
        checkout = Path(scratch, "checkout")
        run("git", "clone", ROOT, checkout)
        for interpreter in interpreters:
            with tempfile.TemporaryDirectory() as folder:
                check_interpreter(interpreter, checkout, Path(folder))


if __name__ == "__main__":
    main()
