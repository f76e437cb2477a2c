name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - run: bash .ci/run

  check:
    strategy:
      fail-fast: false
      matrix:
        target: [sanitize, check-oldest, check-newest, check-conda, check-clang, check-no-avx]
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - if: matrix.target == 'check-no-avx'
        run: sudo apt-get update && sudo apt-get install --yes qemu-user
      - if: matrix.target == 'check-newest'
        uses: actions/setup-python@v5
        with:
          python-version: "3.15"
      - if: matrix.target == 'check-conda'
        uses: mamba-org/setup-micromamba@v2
      - run: make ${{ matrix.target }}
