# Builds the sdist, and builds and tests the wheels. This file passes actionlint, and has not been run.
name: Wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  sdist:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - run: python -m pip install build
      - run: python -m build --sdist
      - uses: actions/upload-artifact@v7
        with:
          name: sdist
          path: dist/*.tar.gz
          if-no-files-found: error

  # The Pythons and the tests are in pyproject.toml.
  linux-and-macos:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - run: python -m pip install 'cibuildwheel>=4.2,<5'
      - run: python -m cibuildwheel --output-dir dist
      - uses: actions/upload-artifact@v7
        with:
          name: wheels-${{ matrix.runner }}
          path: dist/*.whl
          if-no-files-found: error

  # Built by mingw on Debian, as are the modules that `make platforms` tests.
  windows:
    strategy:
      fail-fast: false
      matrix:
        python: ["3.13", "3.14", "3.15"]
    runs-on: ubuntu-24.04-arm
    container:
      image: debian:12
      options: --privileged # Wine runs in namespaces of its own.
    timeout-minutes: 30
    steps:
      - run: apt-get update && apt-get install -y bzip2 ca-certificates curl
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: platforms/wheel windows
        env:
          PLATFORM_PYTHON: ${{ matrix.python }}
      - uses: actions/upload-artifact@v7
        with:
          name: wheels-windows-${{ matrix.python }}
          path: dist/*.whl
          if-no-files-found: error

  test-on-windows:
    needs: windows
    strategy:
      fail-fast: false
      matrix:
        python: ["3.13", "3.14", "3.15"]
    runs-on: windows-2025
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v8
        with:
          name: wheels-windows-${{ matrix.python }}
          path: dist
      - run: python -m pip install --upgrade "pip>=25.1"
      - run: python -m pip install --group build --group test
      - run: python -m pip install --no-index --find-links dist wakeloop
      - run: python -m pytest -q
