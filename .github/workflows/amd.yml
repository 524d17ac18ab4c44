name: AMD GPU

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  amd:
    uses: ./.github/workflows/gpu.yml
    with:
      runner: amd
      provider: hip
