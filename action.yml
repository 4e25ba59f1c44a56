name: Kernelsight
description: Checks GPU kernels without a GPU, and shows what a pull request does to their registers and instructions.
inputs:
  paths:
    description: Files and folders, between spaces or on lines. Quote one that holds a space.
    default: .
  arch:
    description: Such as sm_90 or sm_80,sm_90. If empty, that of the project's settings, or else sm_90.
    default: ""
  base:
    description: The revision to compare with. If empty, a pull request's base; on other events, none.
    default: ""
  baseline:
    description: An earlier JSON report. If given, it decides whether the step fails.
    default: ""
  arguments:
    description: More options for both `check` and `diff`, such as --flag=-Iinclude.
    default: ""
  extra:
    description: The compilers to install, as an extra of the package. With `none`, the `kernelsight` on PATH is used.
    default: cu13
runs:
  using: composite
  steps:
    - name: Check the kernels
      shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/github-action"'
      env:
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_ARCH: ${{ inputs.arch }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_ARGUMENTS: ${{ inputs.arguments }}
        INPUT_EXTRA: ${{ inputs.extra }}
        PULL_REQUEST_BASE: ${{ github.event.pull_request.base.sha }}
