"""Builds the C engine, in parallel and incrementally, and vendors OpenBLAS beside it."""

import hashlib
import json
import os
import platform
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

import numpy as np
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

SOURCE_ROOT = Path("csrc")
EMBEDDED_HEADERS = ["codegen/prelude.h"]  # With all that they include.
COMMON_FLAGS = [
    "-std=c11",
    "-D_GNU_SOURCE",
    "-Wall",
    "-Wextra",
    "-pthread",
    "-fvisibility=hidden",
    "-fno-math-errno",
    "-fno-trapping-math",  # Nothing reads the exception flags, and keeping them blocks vectorisation.
    "-ffp-contract=off",  # Results must not depend on where the compiler chooses to fuse.
]
# By the ending of a file's name. Only these files may hold instructions that some x86-64 CPUs lack.
X86_ISA_FLAGS = {
    "_avx2": ["-mavx2", "-mfma"],
    "_avx512": ["-mavx2", "-mfma", "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"],
}


def isa_flags(source: Path) -> list[str]:
    """Return the flags of the instruction set that a file is named after, if any."""
    for ending, flags in X86_ISA_FLAGS.items():
        if source.stem.endswith(ending):
            return flags
    return []


def engine_sources() -> list[str]:
    """Return the C files that this machine's architecture can build."""
    is_x86 = platform.machine().lower() in {"x86_64", "amd64"}
    return [str(path) for path in sorted(SOURCE_ROOT.rglob("*.c")) if is_x86 or not isa_flags(path)]


def compile_flags(source: Path) -> list[str]:
    """Return the flags for one file. They follow Python's own, and so override them."""
    flags = [*COMMON_FLAGS, *isa_flags(source), f"-I{SOURCE_ROOT}"]
    # A short loop that straddles two cache lines runs at half speed.
    flags += ["-O3", "-falign-loops=32"] if source.is_relative_to(SOURCE_ROOT / "kernels") else ["-O2"]
    flags += ["-isystem", np.get_include()]
    if os.environ.get("BRANCHWISE_DEBUG") == "1":
        flags += ["-g", "-UNDEBUG"]
    else:
        flags.append("-g0")
    if os.environ.get("BRANCHWISE_WERROR") == "1":
        flags.append("-Werror")
    return flags


def is_newer_than_all(target: Path, inputs: list[Path]) -> bool:
    """Tell whether `target` and all its inputs exist, and it was written last."""
    try:
        written = target.stat().st_mtime_ns
        return all(path.stat().st_mtime_ns <= written for path in inputs)
    except FileNotFoundError:
        return False


def recorded_inputs(dependency_file: Path) -> list[Path]:
    """Return the prerequisites in a rule that the compiler wrote for -MMD."""
    _, _, prerequisites = dependency_file.read_text().replace("\\\n", " ").partition(": ")
    return [Path(word.replace("\\ ", " ")) for word in re.split(r"(?<!\\)\s+", prerequisites.strip())]


def record(path: Path, words: list[str]) -> Path:
    """Keep `words` in a file that is touched only when they change, so that a target can depend on them."""
    text = "\n".join(words)
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return path


def embed_headers(target: Path) -> Path:
    """Write a C file that holds the text of each header that generated code may include."""
    texts: dict[str, str] = {}
    wanted = list(EMBEDDED_HEADERS)
    while wanted:
        name = wanted.pop()
        if name not in texts:
            texts[name] = (SOURCE_ROOT / name).read_text()
            wanted += re.findall(r'^#.*"([\w/]+\.(?:h|inc))"', texts[name], re.MULTILINE)
    lines = ['#include "toolchain/embedded.h"', "const bw_embedded_file bw_embedded_files[] = {"]
    for name, text in sorted(texts.items()):
        literals = (json.dumps(line) for line in text.splitlines(keepends=True))
        lines += [f'{{"{name}",', *literals, "},"]
    digest = hashlib.sha256("\n".join(lines).encode()).hexdigest()
    return record(target, [*lines, "{0}};", f'const char bw_embedded_digest[] = "{digest}";', ""])


def vendor_openblas(folder: Path) -> None:
    """Copy OpenBLAS, the Fortran run-time that it needs and their licences into `folder`."""
    for file in metadata.files("scipy-openblas32") or []:
        is_library = file.name.startswith("lib") and not {".so", ".dylib"}.isdisjoint(file.suffixes)
        if is_library or file.name.startswith("LICENSE"):
            # They find each other by relative paths: on macOS the Fortran run-time is in `../.dylibs`.
            copy = folder.joinpath(*file.parts[1:]) if is_library else folder / file.name
            copy.parent.mkdir(parents=True, exist_ok=True)
            original = Path(file.locate())
            if not is_newer_than_all(copy, [original]):
                copy.unlink(missing_ok=True)  # A running process may have the old file mapped.
                shutil.copy(original, copy)


class BuildEngine(build_ext):
    """Compiles each file with its own flags, and only if it, a header or the command has changed."""

    def run(self) -> None:
        """Build the extension, then put OpenBLAS where the extension looks for it."""
        super().run()
        vendor_openblas(Path(self.get_ext_fullpath(self.extensions[0].name)).parent / "_libs")

    def build_extension(self, ext: Extension) -> None:
        """Compile on every core, and link if anything has changed."""
        sources = [*map(Path, ext.sources), embed_headers(Path(self.build_temp, "embedded.c"))]
        with ThreadPoolExecutor(self.parallel or os.cpu_count()) as pool:
            objects = list(pool.map(self.compile_source, sources))
        names = [str(path) for path in objects]
        listing = record(Path(self.build_temp, "objects.txt"), names)
        library = Path(self.get_ext_fullpath(ext.name))
        if self.force or not is_newer_than_all(library, [listing, *objects]):
            library.unlink(missing_ok=True)
            self.compiler.link_shared_object(
                names, str(library), libraries=["m", "dl"], extra_postargs=["-pthread"]
            )

    def compile_source(self, source: Path) -> Path:
        """Bring one object file up to date, and return its path."""
        target = Path(self.build_temp, source).with_suffix(".o")
        dependencies = target.with_suffix(".d")
        command = [*self.compiler.compiler_so, *compile_flags(source)]
        for folder in self.include_dirs:
            command += ["-isystem", folder]
        command += ["-MMD", "-MF", str(dependencies), "-c", str(source), "-o", str(target)]
        command_file = record(target.with_suffix(".command"), command)
        is_current = dependencies.exists() and is_newer_than_all(
            target, [command_file, *recorded_inputs(dependencies)]
        )
        if self.force or not is_current:
            target.unlink(missing_ok=True)
            if subprocess.run(command, check=False).returncode != 0:
                raise CompileError(f"could not compile {source}")
        return target


setup(
    ext_modules=[Extension("branchwise._engine", engine_sources())],
    cmdclass={"build_ext": BuildEngine},
)
