"""List the files under a package's folder that meson must not copy into a wheel."""

import sys
from pathlib import Path

package = Path(sys.argv[1])
for path in package.rglob("*"):
    if path.is_file() and path.suffix not in (".py", ".pyi", ".typed"):
        print(path.relative_to(package).as_posix())
