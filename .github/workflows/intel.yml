name: Intel GPU

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  intel:
    uses: ./.github/workflows/gpu.yml
    with:
      runner: intel
      provider: level_zero
