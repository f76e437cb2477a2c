name: Benchmarks

on:
  pull_request:
    paths: ["src/**", meson.build]

permissions:
  contents: read

jobs:
  regressions:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - run: git branch main origin/main  # asv.conf.json names this branch
      # A shared runner's other cores come and go, so only one thread gives steady times.
      - run: make regressions BASE=HEAD^ BENCH=OneThread
