name: okf drift
description: List the memories that a pull request breaks, touches or falls under, and fail for those that it breaks.
inputs:
  since:
    description: The commit to compare with. The checkout needs its history, so give actions/checkout `fetch-depth` 0.
    default: ${{ github.event.pull_request.base.sha || github.event.before }}
  root:
    description: The folder that holds .memory
    default: .
  check:
    description: Whether a broken memory fails the job
    default: "true"
runs:
  using: composite
  steps:
    - uses: actions/setup-python@v5
      id: python
      with:
        python-version: "3.12"
        update-environment: false
    - name: Install okf
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/okf"
        bin=$(dirname "$(ls "$RUNNER_TEMP"/okf/*/activate)")
        "$bin/python" -m pip install --quiet "$GITHUB_ACTION_PATH"
        echo "OKF_PROGRAM=$bin/okf" >> "$GITHUB_ENV"
    - name: Report drift
      shell: bash
      env:
        SINCE: ${{ inputs.since }}
        ROOT: ${{ inputs.root }}
        CHECK: ${{ inputs.check }}
      run: |
        options=(--markdown)
        # The first push of a branch has zeros as the commit before it.
        if [ -n "${SINCE//0/}" ]; then options+=("--since=$SINCE"); fi
        if [ "$CHECK" = true ]; then options+=(--check); fi
        "$OKF_PROGRAM" --root "$ROOT" drift "${options[@]}" >> "$GITHUB_STEP_SUMMARY"
