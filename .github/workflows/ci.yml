name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    # Its compiler is one whose standard library the pinned clang-tidy can read.
    runs-on: ubuntu-22.04
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        steps: [format shell tidy, test, asan, tsan]
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run ${{ matrix.steps }}

  fresh-machine:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        image: ["debian:12", "ubuntu:24.04"]
    container: ${{ matrix.image }}
    steps:
      - uses: actions/checkout@v4
      - run: scripts/demo
      - run: scripts/test
