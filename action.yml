name: Set up tfsafe
description: Installs tfsafe, and can guard the job's own terraform and tofu commands. Use it after the step that installs those.

inputs:
  archive:
    description: >-
      The URL or path of an archive from `make dist` for the runner's system. Without one, the action builds the commit
      that `uses` names, which takes a few minutes.
    default: ""
  sha256:
    description: The archive's checksum, from SHA256SUMS. An archive is refused without it.
    default: ""
  drop-in:
    description: If true, `terraform` and `tofu` go through tfsafe for the rest of the job.
    default: "false"

runs:
  using: composite
  steps:
    # setup-go changes the Go of later steps too, so it runs only if the job's own cannot build tfsafe.
    - name: Look for Go
      id: go
      if: inputs.archive == ''
      shell: bash
      run: GOTOOLCHAIN=local GOWORK=off go -C "$GITHUB_ACTION_PATH" list -m >/dev/null 2>&1 || echo missing=true >>"$GITHUB_OUTPUT"
    - uses: actions/setup-go@v5
      if: steps.go.outputs.missing == 'true'
      with:
        go-version: stable
        cache: false # any job of the repository can write the cache, and tfsafe gets production's credentials
    - name: Install tfsafe
      shell: bash
      env:
        ARCHIVE: ${{ inputs.archive }}
        SHA256: ${{ inputs.sha256 }}
        DROP_IN: ${{ inputs.drop-in }}
      run: bash "$GITHUB_ACTION_PATH/scripts/action"
