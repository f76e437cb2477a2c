"""Say what this installation runs on."""

import platform
from importlib.metadata import version

from fastsmo._parallel.threads import thread_count
from fastsmo._simd import dispatch

__version__ = "0.2.0"


def show_config() -> None:
    """Print the instruction set and the threads in use, and the versions that matter."""
    is_arm = platform.machine().lower() in ("aarch64", "arm64")
    facts = {
        "fastsmo": __version__,
        "simd": dispatch.level + " (NEON)" * is_arm,
        "simd available": ", ".join(dispatch.available),
        "threads": thread_count(None),
        "machine": platform.machine(),
        "python": platform.python_version(),
        **{name: version(name) for name in ("numpy", "scipy", "scikit-learn")},
    }
    for name, value in facts.items():
        print(f"{name}: {value}")
