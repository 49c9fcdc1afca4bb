name: Plumbline
description: Runs a command, and fails on the faults that arise in its Kubernetes cluster meanwhile
branding: {icon: anchor, color: blue}

inputs:
  command:
    description: The command to wrap, as a bash script.
    required: true
  ephemeral-cluster:
    description: Whether the command creates the cluster, and may delete it.
    default: "false"
  args:
    description: Further flags for `plumbline run`. Quotes group words, and nothing is expanded.
    default: ""
  format:
    description: markdown, text, json, junit or sarif. Markdown is also added to the job's summary.
    default: markdown
  report:
    description: The file to write the report to. The default is a temporary file.
    default: ""
  binary:
    description: A Plumbline to use in place of the one from this Action's release.
    default: ""
  token:
    description: For downloading the release.
    default: ${{ github.token }}

outputs:
  report:
    description: The report's path.
    value: ${{ steps.run.outputs.report }}

runs:
  using: composite
  steps:
    - id: install
      if: inputs.binary == ''
      shell: bash
      env:
        GH_TOKEN: ${{ inputs.token }}
        ACTION_REPOSITORY: ${{ github.action_repository }}
      run: exec "$GITHUB_ACTION_PATH/.github/action/install"
    - id: run
      shell: bash
      env:
        INPUT_BINARY: ${{ inputs.binary || steps.install.outputs.binary }}
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_EPHEMERAL_CLUSTER: ${{ inputs.ephemeral-cluster }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_FORMAT: ${{ inputs.format }}
        INPUT_REPORT: ${{ inputs.report }}
      run: exec "$GITHUB_ACTION_PATH/.github/action/run"
    - id: summary
      if: always() && inputs.format == 'markdown'
      shell: bash
      env:
        REPORT: ${{ steps.run.outputs.report }}
      run: if [[ -f $REPORT ]]; then cat -- "$REPORT" >>"$GITHUB_STEP_SUMMARY"; fi
