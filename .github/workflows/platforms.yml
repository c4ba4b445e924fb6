# What a new user does first, on the platforms for which .ci/run can only cross-build.
name: Platforms

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  first-use:
    name: ${{ matrix.name }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: macos-arm64, runner: macos-26, lacks: holds }
          - { name: linux-arm64, runner: ubuntu-24.04-arm, lacks: "" }
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"

      # Each step runs whatever became of those before it, so that one run says all that works.
      - name: The README's run command
        run: |
          command=$(grep -m1 -- '-m ireeharness run' README.md)
          bash -ec "$command"
      - name: doctor
        if: ${{ !cancelled() }}
        env:
          LACKS: ${{ matrix.lacks }}
        run: |
          .venv/bin/ireeharness doctor --json reports/doctor.json
          # doctor passes when a detector cannot run.
          jq -e '[.detectors[] | select(.outcome != "works").name] - [env.LACKS] == []' reports/doctor.json
      - name: matrix
        if: ${{ !cancelled() }}
        run: |
          .venv/bin/ireeharness matrix --json reports/matrix.json --html reports/matrix.html
          # matrix passes when the lanes that ran do, and a sanitizer that cannot be set up is a skip.
          jq -e '[.lanes[].status] | unique == ["pass"]' reports/matrix.json
      - name: The README's test command
        if: ${{ !cancelled() }}
        run: |
          command=$(grep -m1 -- '-m pytest' README.md)
          bash -ec "$command"

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: reports-${{ matrix.name }}
          path: reports
          if-no-files-found: ignore
