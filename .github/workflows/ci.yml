name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    # It packages the vendors' runtimes, and the pinned clang-tidy can read its standard library.
    container:
      image: debian:12
      # The sanitizers need address randomisation turned off.
      options: --security-opt seccomp=unconfined
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        steps: [format shell fortran python tidy, test abi, runtimes frameworks, wheel compilers flang, asan, tsan, windows arm64]
    steps:
      - run: apt-get update -qq && apt-get install -y -qq git bzip2 ca-certificates
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: git config --global --add safe.directory "$PWD"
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
