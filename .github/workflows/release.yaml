# A tag such as v0.1.0 publishes the image, and a chart that points at it.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read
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
