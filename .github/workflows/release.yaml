# On a version tag: builds every platform, attaches the archives to a release, and commits the krew
# index to plugins/ on the default branch, which makes this repository its own index.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - {platform: linux-amd64, runner: ubuntu-24.04, target: x86_64-unknown-linux-musl}
          - {platform: linux-arm64, runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl}
          - {platform: darwin-amd64, runner: macos-15, target: x86_64-apple-darwin}
          - {platform: darwin-arm64, runner: macos-15, target: aarch64-apple-darwin}
          - {platform: windows-amd64, runner: windows-2025, target: x86_64-pc-windows-msvc}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update && sudo apt-get install --yes musl-tools
          echo CC=musl-gcc >>"$GITHUB_ENV"
      - run: rustup toolchain install stable --profile minimal --target ${{ matrix.target }}
      - run: cargo +stable install --locked --path . --target ${{ matrix.target }} --root built
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: built/bin
          if-no-files-found: error

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    env:
      GH_TOKEN: ${{ github.token }}
      BRANCH: ${{ github.event.repository.default_branch }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          path: target/built
      - name: Pack
        run: |
          builds=()
          for folder in target/built/*; do builds+=("$(basename "$folder" | tr - /)=$folder"); done
          krew/pack "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME" "${builds[@]}"
          grep -qF "version: \"$GITHUB_REF_NAME\"" target/krew/index/plugins/tfclean.yaml ||
            { echo "The tag is not the version in Cargo.toml" >&2; exit 1; }
      - name: Publish the archives
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file CHANGELOG.md target/krew/archives/*
      - name: Publish the index
        run: |
          git fetch --depth 1 origin "$BRANCH"
          git switch --detach FETCH_HEAD
          cp target/krew/index/plugins/*.yaml plugins/
          git add plugins/*.yaml
          git -c user.name="$GITHUB_ACTOR" -c user.email="$GITHUB_ACTOR@users.noreply.github.com" \
            commit --message "Publish $GITHUB_REF_NAME in the krew index"
          git push origin "HEAD:$BRANCH"
