#!/usr/bin/env bash
# Usage: EXTRAS=[...] TESTS=... try_install.sh PYTHON WHEEL_OR_URL [PIP_OPTION ...]
# Install fastsmo into a new environment outside the checkout. The smoke check runs with the
# required dependencies alone; then, unless TESTS is empty, pytest runs with the extras.
set -euo pipefail
python=$1 source=$2
shift 2
venv=$(mktemp -d)
trap 'rm -rf "$venv"' EXIT
"$python" -m venv --without-pip "$venv"
pip=(pip --python "$venv" install --quiet --no-compile "$@")

"${pip[@]}" "$source"
"$venv/bin/python" tools/smoke.py
if [ -n "$TESTS" ]; then
    # The fastsmo just installed satisfies this name, so only its extras are fetched.
    "${pip[@]}" "fastsmo$EXTRAS" --group test
    read -ra tests <<< "$TESTS"
    "$venv/bin/python" -m pytest "${tests[@]}"
fi
