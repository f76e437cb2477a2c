#!/usr/bin/env bash
# Run the Python and the build under build/windows, with this script's arguments.
set -euo pipefail
root=$PWD/build/windows
export WINEPREFIX=$root/wine WINEDEBUG=-all WINEPATH=Z:$root/python/Library/bin
export PYTHONPATH=Z:$root/site PYTHONUTF8=1
# Python's own C and OpenMP runtimes, since wine's lack functions; and no offer to install add-ons.
export WINEDLLOVERRIDES='ucrtbase,vcomp140=n,b;mscoree,mshtml='
# Under wine, Python starts only if its standard streams are pipes.
: | wine "$root/python/python.exe" "$@" 2>&1 | cat
