# Checks the results and plug-ins that a pull request adds to results/.
#
# What this can't do by itself:
# - GitHub runs the pull request's own copy of this file, so a pull request can weaken or remove
#   this check. Only the repository's settings prevent that: a ruleset that requires this workflow
#   as it is on the default branch, or a required review by the CODEOWNERS of .github/, .ci/,
#   src/ and pyproject.toml. A required status check alone is not enough, since it matches by name.
# - A submitted plug-in runs in the process that verifies it, and could fake a pass. A maintainer
#   must read it before merging.
#
# Because it runs a stranger's code, it has a read-only token, no secrets and no cache. Never
# trigger it with pull_request_target or workflow_run, and never use a self-hosted runner for it.
name: Submission

# No `paths` filter: a required workflow that is skipped would block every other pull request.
on: pull_request

permissions:
  contents: read

jobs:
  verify:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
        with:
          path: submission
          persist-credentials: false
      - uses: actions/checkout@v7
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: base
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.15"
      - name: Verify the new results with the base branch's Oodometer
        run: |
          if ! diff --brief --recursive --no-dereference base/results submission/results; then
              pip install "./base[pytorch-ood]"
              bash base/.ci/verify-results submission/results base/results
          fi
