"""Fail unless a Linux wheel is abi3, complete, free of leftovers and linked to libc alone."""

import io
import sys
from pathlib import PurePosixPath
from zipfile import ZipFile

from elftools.elf.elffile import ELFFile

# Anything more, such as an OpenMP runtime, would have to be bundled along with its licence.
SYSTEM_LIBRARIES = ("libc.so", "libm.so", "libpthread.so", "ld-linux")


def linked_libraries(module: bytes) -> set[str]:
    dynamic = ELFFile(io.BytesIO(module)).get_section_by_name(".dynamic")
    return {tag.needed for tag in dynamic.iter_tags("DT_NEEDED")}


def main(path: str) -> None:
    with ZipFile(path) as wheel:
        names = [entry.filename for entry in wheel.infolist() if not entry.is_dir()]
        modules = [name for name in names if name.endswith(".abi3.so")]
        libraries = set().union(*(linked_libraries(wheel.read(name)) for name in modules))
    others = [name for name in names if name not in modules and ".dist-info/" not in name]

    assert "-cp314-abi3-manylinux" in path, path
    assert "fastsmo/py.typed" in names
    assert any(name.endswith(".dist-info/licenses/LICENSE") for name in names)
    assert {PurePosixPath(name).suffix for name in others} == {".py", ".pyi", ".typed"}, others
    assert all(library.startswith(SYSTEM_LIBRARIES) for library in libraries), libraries
    print(f"{path}: {len(modules)} modules, linked to {', '.join(sorted(libraries))}")


if __name__ == "__main__":
    main(sys.argv[1])
