#!/usr/bin/env bash
# Unpack Debian's arm64 Python into a folder, with scikit-learn under FOLDER/packages.
# apt keeps its state in a temporary folder, so the system's own packages are left alone.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work"/{lists/partial,archives/partial,root}
touch "$work/status"

apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
     -o Dir::State="$work" -o Dir::State::status="$work/status" -o Dir::Cache="$work")
"${apt[@]}" update
"${apt[@]}" install --download-only --no-install-recommends python3 libstdc++6
for package in "$work"/archives/*.deb; do dpkg-deb --extract "$package" "$work/root"; done

python=$(readlink "$work/root/usr/bin/python3")
pip install --quiet --target "$work/root/packages" --only-binary :all: \
    --python-version "${python#python}" \
    --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 scikit-learn
mv "$work/root" "$1"
