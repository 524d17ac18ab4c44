# What each vendor's workflow runs on its self-hosted runner. None of them runs for a pull request:
# that would run a stranger's code there.
name: GPU

on:
  workflow_call:
    inputs:
      runner:
        description: The runner's label, besides self-hosted, linux and gpu
        type: string
        required: true
      provider:
        type: string
        required: true

permissions:
  contents: read

jobs:
  test:
    runs-on: [self-hosted, linux, gpu, "${{ inputs.runner }}"]
    timeout-minutes: 60
    env:
      # Tests that read the device's free memory need the GPU to themselves.
      CTEST_PARALLEL_LEVEL: 1
      SPEC: ${{ inputs.provider }}:0
    steps:
      - uses: actions/checkout@v4
      - run: scripts/test -DCISTERN_WARNINGS_AS_ERRORS=ON
      - run: build/bin/cistern info --verbose
      # Unlike the tests, which would skip, these fail if there is no GPU.
      - run: build/bin/cistern check "$SPEC"
      - run: build/bin/cistern replay examples/sample_trace.csv --pool "$SPEC" --verify
      - if: inputs.provider == 'cuda'
        run: scripts/benchmark gpu examples/sample_trace.csv >> "$GITHUB_STEP_SUMMARY"
