name: NVIDIA GPU

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  nvidia:
    uses: ./.github/workflows/gpu.yml
    with:
      runner: nvidia
      provider: cuda
