name: GPU

# Never for a pull request: that would run a stranger's code on the runner.
on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  nvidia:
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 40
    env:
      # Tests that read the device's free memory need the GPU to themselves.
      CTEST_PARALLEL_LEVEL: 1
    steps:
      - uses: actions/checkout@v4
      - run: scripts/test -DCISTERN_WARNINGS_AS_ERRORS=ON
      # Unlike the tests, which would skip, these fail if there is no GPU.
      - run: build/bin/cistern replay examples/sample_trace.csv --pool cuda:0 --verify
      - run: build/bin/replay_benchmark examples/sample_trace.csv >> "$GITHUB_STEP_SUMMARY"
