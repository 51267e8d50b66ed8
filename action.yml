# The GitHub Action that gates a pull request. Its logic is in deploy/action/gate, and docs/github-action.md describes it.
name: Warpfleet
description: Fails a pull request that slows a GPU kernel down or breaks its output. Needs no GPU.

inputs:
  files:
    description: The matrices or benchmark files to compare, one on each line
    required: true
  targets:
    description: Targets in place of the files' own, such as emulated:a100,emulated:h100
  threshold:
    description: The least slowdown that fails, such as 5%. By default each benchmark has its own, or 1%.
  against:
    description: The revision to compare with. By default it is the base of the pull request or of the merge group.
  arguments:
    description: More arguments for `warpfleet compare`, one on each line
  working-directory:
    description: The folder in the checkout that the paths start from
    default: .
  wheel:
    description: The path or URL of Warpfleet's wheel. By default the Action builds its own version once, and caches it.
  cuda:
    description: The release of CUDA whose compiler to install, 12 or 13, or none if the job has its own
    default: "12"

outputs:
  junit:
    description: The path of a JUnit report. It is empty if nothing was compared.
    value: ${{ steps.compare.outputs.junit }}

# Inputs reach the script through the environment alone, so that no text of a pull request is ever run as a command.
runs:
  using: composite
  steps:
    - name: Name the wheel's cache
      id: cache
      if: inputs.wheel == ''
      shell: bash
      run: '"$GITHUB_ACTION_PATH/deploy/action/gate" name-cache'

    - name: Restore the wheel
      id: restore
      if: inputs.wheel == ''
      uses: actions/cache/restore@v5
      with:
        path: ${{ steps.cache.outputs.path }}
        key: ${{ steps.cache.outputs.key }}

    - name: Build the wheel
      if: inputs.wheel == '' && steps.restore.outputs.cache-hit != 'true'
      shell: bash
      run: '"$GITHUB_ACTION_PATH/deploy/action/gate" build'

    # The wheel is saved now, because a cache at the job's end would be skipped whenever the gate fails.
    - name: Save the wheel
      if: inputs.wheel == '' && steps.restore.outputs.cache-hit != 'true'
      uses: actions/cache/save@v5
      with:
        path: ${{ steps.cache.outputs.path }}
        key: ${{ steps.cache.outputs.key }}

    - name: Compare the kernels
      id: compare
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      run: '"$GITHUB_ACTION_PATH/deploy/action/gate" compare'
      env:
        INPUT_FILES: ${{ inputs.files }}
        INPUT_TARGETS: ${{ inputs.targets }}
        INPUT_THRESHOLD: ${{ inputs.threshold }}
        INPUT_AGAINST: ${{ inputs.against }}
        INPUT_ARGUMENTS: ${{ inputs.arguments }}
        INPUT_WHEEL: ${{ inputs.wheel }}
        INPUT_CUDA: ${{ inputs.cuda }}
        MERGE_GROUP_BASE: ${{ github.event.merge_group.base_sha }}
