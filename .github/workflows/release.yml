# Publishes a tag such as v0.2.0. The package index must list this workflow and its environment as
# a trusted publisher, so that no token is stored here.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.15"
      - run: pip install build && python -m build
      - name: Check that the wheel works and has the tag's version
        run: |
          pip install dist/*.whl
          oodometer list > /dev/null
          version=$(python -c "import oodometer; print(oodometer.__version__)")
          if [ "v$version" != "$GITHUB_REF_NAME" ]; then
              echo "The tag is $GITHUB_REF_NAME, but the package's version is $version." >&2
              exit 1
          fi
      - uses: actions/upload-artifact@v7
        with:
          name: dist
          path: dist/

  # A job of its own, so that nothing that the build installs can use the right to publish.
  publish:
    needs: build
    runs-on: ubuntu-latest
    environment: release
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: dist
          path: dist/
      - uses: pypa/gh-action-pypi-publish@release/v1
