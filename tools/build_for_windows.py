"""Usage: build_for_windows.py LINUX WINDOWS

Compile for Windows, with zig, the C that meson has generated under LINUX/meson. The package in
LINUX/site is copied to WINDOWS/site with the new modules, which link to WINDOWS/python.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ONLY_FOR_GCC = {"-fno-tree-ter", "-fno-schedule-insns2", "-fPIC", "-fvisibility=hidden"}


def compile_module(recipe: dict[str, str], module: Path, python: Path) -> None:
    words = shlex.split(recipe["command"])
    flags = [word for word in words if word.startswith(("-I", "-D", "-O", "-f", "-m", "-std"))]
    flags = [flag for flag in flags if flag not in ONLY_FOR_GCC]
    # Linux's Python headers come by an absolute path; the project's, by relative ones.
    flags = [flag for flag in flags if not flag.startswith("-I/")]
    flags += ["-mevex512"] * ("-mavx512f" in flags)
    zig = [sys.executable, "-m", "ziglang", "cc", "-target", "x86_64-windows-gnu", "-shared", "-s"]
    windows = ["-DMS_WIN64=", f"-I{python / 'include'}", python / "libs" / "python3.lib"]
    output = module.with_name(module.name.replace(".abi3.so", ".pyd"))
    command = [*zig, *flags, recipe["file"], *windows, "-o", output]
    subprocess.run(command, cwd=recipe["directory"], check=True)
    module.unlink()


def main(linux: Path, windows: Path) -> None:
    shutil.rmtree(windows / "site", ignore_errors=True)
    shutil.copytree(linux / "site", windows / "site")
    recipes = {
        Path(recipe["output"]).parent.stem: recipe  # such as "team.abi3.so.p/..."
        for recipe in json.loads((linux / "meson" / "compile_commands.json").read_text())
        if recipe["file"].endswith(".c")
    }
    modules = list((windows / "site").rglob("*.abi3.so"))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        jobs = [
            pool.submit(compile_module, recipes[m.name], m, windows / "python") for m in modules
        ]
    for job in jobs:
        job.result()
    print(f"{len(modules)} modules are compiled for Windows")


if __name__ == "__main__":
    main(*(Path(folder).resolve() for folder in sys.argv[1:]))
