# Builds the wheel and the Debian package from one binary, tries both, and keeps them as the run's artifacts. It publishes nothing.
name: Release
on:
  push:
    tags: ["v*"]
  workflow_dispatch:
permissions:
  contents: read
defaults:
  run:
    shell: bash

jobs:
  wheel:
    runs-on: ubuntu-24.04
    # A native build against glibc 2.28 runs on RHEL 8, Debian 10, Ubuntu 20.04 and all later systems.
    container: quay.io/pypa/manylinux_2_28_x86_64
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: |
          version=$(sed -n 's/^version = "\(.*\)"$/\1/p' Cargo.toml)
          if [[ $GITHUB_REF_NAME != "v$version" ]]; then
            echo "::error::the tag is $GITHUB_REF_NAME, but Cargo.toml has the version $version"
            exit 1
          fi
      - name: Install Rust
        run: |
          rust=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)
          curl --proto '=https' --silent --show-error --fail https://sh.rustup.rs |
            sh -s -- -y --no-modify-path --profile minimal --default-toolchain "$rust"
          printf '%s\n' "$HOME/.cargo/bin" /opt/python/cp312-cp312/bin >>"$GITHUB_PATH"
      - run: deploy/python/build dist
      - uses: actions/upload-artifact@v6
        with:
          name: wheel
          path: dist/*.whl
          if-no-files-found: error

  try-wheel:
    needs: wheel
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    strategy:
      matrix:
        include:
          - { python: "3.9", extra: cu12 }
          - { python: "3.13", extra: cu13 }
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v6
        with:
          name: wheel
          path: dist
      - run: .ci/wheel dist/*.whl "$EXTRA"
        env:
          EXTRA: ${{ matrix.extra }}

  debian:
    needs: wheel
    runs-on: ubuntu-24.04
    # The package names its libraries as this system does, so the system is the oldest that it is tested on.
    container: debian:12
    timeout-minutes: 15
    steps:
      - run: apt-get update -qq && apt-get install -qq --yes --no-install-recommends binutils ca-certificates dpkg-dev git unzip
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v6
        with:
          name: wheel
          path: dist
      - name: Package the wheel's binary
        run: |
          git config --global --add safe.directory "$PWD"
          unzip -j dist/*.whl '*/scripts/warpfleet' -d binary
          .ci/deploy binary/warpfleet
          deploy/debian/build binary/warpfleet dist
      - uses: actions/upload-artifact@v6
        with:
          name: debian
          path: dist/*.deb
          if-no-files-found: error
