# Compares a pull request's kernels with its base on emulated GPUs. Copy it into .github/workflows/, name your own matrix,
# and set the repository variable WARPFLEET_GIT to the URL that you get Warpfleet from.
name: Kernels
on: pull_request
permissions:
  contents: read

jobs:
  compare:
    runs-on: ubuntu-latest
    steps:
      # A pull request is checked out as a merge commit, whose first parent is the base.
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install nvidia-cuda-nvrtc-cu12 nvidia-cuda-runtime-cu12 nvidia-cuda-cccl-cu12 nvidia-cuda-nvcc-cu12
      - id: cache
        uses: actions/cache@v4
        with:
          path: ~/.cargo/bin/warpfleet
          key: warpfleet-0.1.0
      - if: steps.cache.outputs.cache-hit != 'true'
        run: cargo install --locked --git "$WARPFLEET_GIT" warpfleet
        env:
          WARPFLEET_GIT: ${{ vars.WARPFLEET_GIT }}
      - run: >
          warpfleet compare nightly.toml --against HEAD^1 --target emulated:a100,emulated:h100
          --junit kernels.xml --format markdown >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: kernels
          path: kernels.xml
