# Copy this to .github/workflows/, and put in your own suite, baseline and Oodometer's location.
name: OOD regression

on: pull_request

permissions:
  contents: read

jobs:
  compare:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.15"
      - run: pip install "git+${{ vars.OODOMETER_REPOSITORY }}"
      # Safe to restore from any commit: entries are addressed by code, data and weights.
      - uses: actions/cache@v6
        with:
          path: ~/.cache/oodometer
          key: oodometer-${{ github.sha }}
          restore-keys: oodometer-
      - run: oodometer run benchmark/gate.toml --out new
      - run: oodometer compare benchmark/baseline new --format markdown >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        run: oodometer compare benchmark/baseline new --out oodometer-junit.xml
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: oodometer
          path: |
            new
            oodometer-junit.xml
