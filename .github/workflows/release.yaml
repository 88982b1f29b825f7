# A tag such as v0.1.0 publishes the image, a chart that points at it, and the programs.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write
  packages: write

jobs:
  publish:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: azure/setup-helm@v4
      - name: Name the release
        run: |
          version="${GITHUB_REF_NAME#v}"
          grep -Fx "version = \"$version\"" Cargo.toml
          grep -Fx "appVersion: $version" charts/muster/Chart.yaml
          echo "VERSION=$version" >>"$GITHUB_ENV"
          echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_ENV"
      - name: Sign in
        env:
          TOKEN: ${{ secrets.GITHUB_TOKEN }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
      - name: Publish the image
        run: |
          docker build --tag "$IMAGE:$VERSION" .
          docker run --rm "$IMAGE:$VERSION" muster-allocator --version
          docker push "$IMAGE:$VERSION"
      - name: Publish the chart
        run: |
          sed -i "s|^  repository: muster$|  repository: $IMAGE|" charts/muster/values.yaml
          helm package charts/muster --version "$VERSION"
          helm push "muster-$VERSION.tgz" "oci://$IMAGE/charts"
      - name: Open the release
        env:
          GH_TOKEN: ${{ secrets.GITHUB_TOKEN }}
        run: gh release view "$GITHUB_REF_NAME" || gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes

  programs:
    needs: publish
    strategy:
      fail-fast: false
      matrix:
        # The older Ubuntu, so that the programs run with older C libraries too.
        include:
          - {runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu}
          - {runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu}
          - {runner: macos-15-intel, target: x86_64-apple-darwin}
          - {runner: macos-15, target: aarch64-apple-darwin}
    runs-on: ${{ matrix.runner }}
    env:
      ARCHIVE: muster-${{ github.ref_name }}-${{ matrix.target }}.tar.gz
    steps:
      - uses: actions/checkout@v4
      - name: Build
        run: |
          rustup toolchain install stable --profile minimal
          cargo +stable build --profile dist --locked --workspace --bins
          target/dist/muster check examples/fleet.yaml
      - name: Publish the programs
        env:
          GH_TOKEN: ${{ secrets.GITHUB_TOKEN }}
        run: |
          tar -czf "$ARCHIVE" LICENSE -C target/dist muster muster-allocator muster-autoscaler muster-loadtest
          shasum -a 256 "$ARCHIVE" >"$ARCHIVE.sha256"
          gh release upload "$GITHUB_REF_NAME" "$ARCHIVE" "$ARCHIVE.sha256" --clobber
