name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v4
        with:
          node-version: "20"

      - name: Install micromamba, which .ci/run gets Temporal, Go and gh with
        if: runner.os == 'Linux'
        uses: mamba-org/setup-micromamba@v2
      - name: Allow the user namespaces that the sandbox and the real agents' tests need
        if: runner.os == 'Linux'
        run: sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
      - name: Run every test
        if: runner.os == 'Linux'
        run: .ci/run

      - name: Install Temporal, Go, gh and Git LFS
        if: runner.os == 'macOS'
        run: brew install temporal go gh git-lfs
      - name: Run the tests that need no namespace
        if: runner.os == 'macOS'
        run: env -u CI make test # Without CI, a test that needs Linux is skipped instead of failing.
