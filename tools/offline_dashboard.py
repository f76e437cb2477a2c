"""Make a published asv site load its scripts from a copy, installed by npm, not from the web."""

import re
import subprocess
import sys
from pathlib import Path

PACKAGES = [
    "blueimp-md5@2.19.0",
    "bootstrap@3.1.1",
    "flot-orderbars@1.0.0",
    "jquery@3.3.1",
    "jquery.flot@0.8.3",
    "stupid-table-plugin@1.1.3",
]
# The checksum goes too: it is that of the minified file.
REMOTE_FILE = r'"https://[^"]+/([^"/]+?)(?:-[\d.]+)?(?:\.min)?\.(js|css)" integrity="[^"]+"'

site = Path(sys.argv[1])
subprocess.run(["npm", "install", "--ignore-scripts", "--prefix", site, *PACKAGES], check=True)


def local_copy(match: re.Match[str]) -> str:
    path = min(site.glob(f"node_modules/**/{match[1]}.{match[2]}"))
    return f'"{path.relative_to(site).as_posix()}"'


page = site / "index.html"
page.write_text(re.sub(REMOTE_FILE, local_copy, page.read_text()))
