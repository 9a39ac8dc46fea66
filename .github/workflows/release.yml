name: Release

on:
  push:
    tags: ["v[0-9]+.*"]

permissions:
  contents: write

jobs:
  announce:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: taiki-e/create-gh-release-action@v1
        with:
          changelog: CHANGELOG.md
          token: ${{ secrets.GITHUB_TOKEN }}

  archives:
    needs: announce
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-22.04, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: cargo run --release --locked -- man man
      - uses: taiki-e/upload-rust-binary-action@v1
        with:
          bin: gausplat
          locked: true
          include: README.md,CHANGELOG.md,LICENSE,docs,man
          leading-dir: true
          checksum: sha256
          token: ${{ secrets.GITHUB_TOKEN }}
