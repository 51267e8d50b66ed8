# Compares a pull request's kernels with its base on emulated GPUs. Copy it into .github/workflows/, and then name your
# own matrix, your default branch, and the repository and commit that you get Warpfleet from.
name: Kernels
on:
  pull_request:
  # This run compares nothing. It caches Warpfleet where every pull request can read it.
  push:
    branches: [main]
permissions:
  contents: read

jobs:
  compare:
    runs-on: ubuntu-24.04
    steps:
      # A pull request is checked out as a merge commit, whose first parent is the base.
      - uses: actions/checkout@v6
        with:
          fetch-depth: 2
          persist-credentials: false
      - id: gate
        uses: YOUR_ORGANISATION/warpfleet@COMMIT
        with:
          files: nightly.toml
          targets: emulated:a100,emulated:h100
      - if: always() && steps.gate.outputs.junit != ''
        uses: actions/upload-artifact@v6
        with:
          name: kernels
          path: ${{ steps.gate.outputs.junit }}
