name: okf drift
description: List the memories that a pull request breaks, touches or falls under, and fail for those that it breaks.
inputs:
  since:
    description: >-
      The commit to compare with. By default, it is where the pull request or the push starts. The checkout needs its
      history, so give actions/checkout `fetch-depth` 0.
    default: ""
  root:
    description: The folder that holds .memory
    default: .
  check:
    description: Whether a broken memory fails the job
    default: "true"
runs:
  using: composite
  steps:
    - uses: actions/setup-python@v6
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
        PULL_HEAD: ${{ github.event.pull_request.head.sha }}
        PULL_BASE: ${{ github.event.pull_request.base.ref }}
        QUEUE_BASE: ${{ github.event.merge_group.base_sha }}
        BEFORE: ${{ github.event_name == 'push' && github.event.before || '' }}
        DEFAULT_BRANCH: ${{ github.event.repository.default_branch }}
      run: |
        git() { command git -C "$ROOT" "$@"; }
        commit() { git rev-parse --quiet --verify "$1^{commit}"; }
        is_ancestor() { git merge-base --is-ancestor "$1" "$2" 2>/dev/null; }

        start_of_pull_request() {
          # GitHub checks out a merge into the base as it is now. The event's base.sha can be older than that.
          if [ "$(commit HEAD^2)" = "$PULL_HEAD" ]; then commit HEAD^1; else echo "origin/$PULL_BASE"; fi
        }

        start_of_push_to_branch() {
          # The earlier tip will not do for a new branch, or after a force push or a merge of the default branch.
          fork=$(git merge-base "origin/$DEFAULT_BRANCH" HEAD 2>/dev/null) || true
          if is_ancestor "$BEFORE" HEAD && { [ -z "$fork" ] || is_ancestor "$fork" "$BEFORE"; }; then
            echo "$BEFORE"
          else
            echo "origin/$DEFAULT_BRANCH"
          fi
        }

        start_of_push_to_default_branch() {
          # Zeros mean that the push brings the whole history. After a force push, the clone lacks the earlier tip.
          if [ -z "${BEFORE//0/}" ]; then return; fi
          if commit "$BEFORE" >/dev/null || git fetch --quiet origin "$BEFORE"; then
            echo "$BEFORE"
          else
            echo "::warning::The commit before this push cannot be fetched, so only its last commit is checked." >&2
            commit HEAD^1 || true
          fi
        }

        if [ -n "$SINCE" ]; then since=$SINCE
        elif [ -n "$PULL_HEAD" ]; then since=$(start_of_pull_request)
        elif [ -z "$BEFORE" ]; then since=$QUEUE_BASE
        elif [ "$GITHUB_REF" = "refs/heads/$DEFAULT_BRANCH" ]; then since=$(start_of_push_to_default_branch)
        else since=$(start_of_push_to_branch)
        fi

        options=(--markdown)
        if [ -n "${since//0/}" ]; then options+=("--since=$since"); fi
        if [ "$CHECK" = true ]; then options+=(--check); fi
        "$OKF_PROGRAM" --root "$ROOT" drift "${options[@]}" >> "$GITHUB_STEP_SUMMARY"
