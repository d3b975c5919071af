name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  nox:
    name: ${{ matrix.session }} (${{ matrix.os }}, ${{ matrix.python }})
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest]
        python: ["3.11"]
        session:
          - lint
          - backend(backend='numpy')
          - backend(backend='strict')
          - backend(backend='torch')
          - backend(backend='jax')
          - backend(backend='dask')
          - backend(backend='tensorflow')
          - together
          - interop
          - triton
          - installs-3.11
          - oldest(backend='numpy')
        include:
          - { os: ubuntu-latest, python: "3.12", session: installs-3.12 }
          - { os: ubuntu-latest, python: "3.13", session: installs-3.13 }
          - { os: ubuntu-latest, python: "3.14", session: installs-3.14 }
          - { os: ubuntu-latest, python: "3.14", session: backend(backend='numpy') }
          - { os: ubuntu-24.04-arm, python: "3.13", session: backend(backend='numpy') }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install nox
      - run: nox --session "$SESSION"
        env:
          SESSION: ${{ matrix.session }}

  # The tests above guard memory and fork as Linux does. The harness runs anywhere.
  platforms:
    name: harness (${{ matrix.os }}, ${{ matrix.python }})
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest, windows-11-arm, ubuntu-24.04-arm]
        python: ["3.12", "3.14"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install ".[conformance]" threadpoolctl
      - run: python examples/tour.py
      - run: python -m tests.on_this_platform full
