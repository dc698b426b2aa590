name: Submission

# Plug-ins are code from a stranger: this runs with a read-only token and no secrets.
on:
  pull_request:
    paths: ["results/**"]

permissions:
  contents: read

jobs:
  verify:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          path: submission
          persist-credentials: false
      # Oodometer and its pins come from the base, so a submission can't loosen its own checks.
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: base
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install "./base[pytorch-ood]"
      - run: bash base/.ci/verify-results submission/results
