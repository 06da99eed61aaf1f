# Lints and tests each pull request. This file passes actionlint, and has not been run.
name: Tests

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  lint:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make lint CFLAGS=-O0

  test:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, macos-15, windows-2025]
        python: ["3.14", "3.15"]
        # Linux's other Pythons, the oldest of each other system, and the free-threaded build.
        include:
          - { runner: ubuntu-24.04, python: "3.11" }
          - { runner: ubuntu-24.04, python: "3.12" }
          - { runner: ubuntu-24.04, python: "3.13" }
          - { runner: macos-15, python: "3.11" }
          - { runner: windows-2025, python: "3.13" }
          - { runner: ubuntu-24.04-arm, python: "3.14t" }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install --upgrade "pip>=25.1"
      # On Windows this builds with MSVC. wheels.yml tests the build by mingw.
      - run: python -m pip install --group build --group test --editable .
      - run: python -m pytest -q
