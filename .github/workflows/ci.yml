name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    # The tests use Debian's kernels and servers, and load BPF programs.
    container:
      image: rust:1.100-bookworm
      options: --privileged --init
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory '*'
      - run: rustup component add clippy rustfmt
      - uses: actions/setup-node@v6
        with:
          node-version: 26
      - uses: actions/cache@v4
        with:
          path: ~/.cache/gmp-probe
          key: tools-${{ hashFiles('xtask/src/**') }}
          restore-keys: tools-
      - run: .ci/run
      - run: cargo xtask vm amd64-6.1
      - run: cargo xtask dist amd64

      - name: Run every kernel and build every package
        if: github.ref_type == 'tag'
        run: |
          cargo xtask vm
          cargo xtask dist --check-install
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: target/dist
