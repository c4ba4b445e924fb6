name: IREE sanitizer matrix
description: Runs an IREE program on each CPU driver, plain and under ASan and TSan, and compares the lanes.
branding:
  icon: grid
  color: blue

inputs:
  workload:
    description: A built-in name, a .mlir, .mlirbc, .vmfb, .onnx, .pt2 or .toml file, or file.py:name.
    default: gpt2-tiny
  drivers:
    description: The drivers to run, with commas between them.
    default: local-sync,local-task,vmvx
  sanitizers:
    description: The sanitizers to run, with commas between them.
    default: plain,asan,tsan
  arguments:
    description: More arguments for `ireeharness matrix`, one on each line, with no quoting.
    default: ""
  compiler:
    description: An iree-compile that the job has built, its folder, its build tree or its install prefix.
    default: ""
  iree:
    description: The IREE release or release candidate to use. With `compiler`, it is the runtime's.
    default: ""
  find-links:
    description: Folders or pages with the wheels of release candidates, one on each line.
    default: ""
  extras:
    description: Extras to install besides those that the workload is seen to need, such as `onnx,torch`.
    default: ""
  working-directory:
    description: The folder that the workload's paths are relative to.
    default: .
  python-version:
    description: The Python to set up. If empty, the job's own Python and its packages are used.
    default: "3.12"
  fail-on-skip:
    description: Whether a lane that could not run fails the step. Otherwise it is a warning.
    default: "false"
  artifact:
    description: The name to upload the reports under. If empty, they are not uploaded.
    default: ireeharness-reports

outputs:
  reports:
    description: The folder that holds report.json, report.xml, report.sarif and report.html.
    value: ${{ steps.matrix.outputs.reports }}
  sarif:
    description: The path of report.sarif, or empty if the run ended before it wrote one.
    value: ${{ steps.matrix.outputs.sarif }}
  status:
    description: The exit status of `ireeharness matrix`. 0 is no finding, and 1 is a finding.
    value: ${{ steps.matrix.outputs.status }}

runs:
  using: composite
  steps:
    - if: inputs.python-version != ''
      uses: actions/setup-python@v6
      with:
        python-version: ${{ inputs.python-version }}

    - name: Install ireeharness
      id: install
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        WORKLOAD: ${{ inputs.workload }}
        ARGUMENTS: ${{ inputs.arguments }}
        EXTRAS: ${{ inputs.extras }}
      run: |
        extras=${EXTRAS// /}
        if [[ ! $extras =~ ^[a-z,]*$ ]]; then
          echo "::error::extras must be names with commas between them, such as onnx,torch."
          exit 2
        fi
        has() { [[ -f $1 ]] && LC_ALL=C grep -aqE "$2" -- "$1"; }
        while read -r name; do
          name=${name#--module=}
          if [[ ${name,,} == *.toml && -f $name ]]; then
            program=$(sed -nE "s/^ *program *= *[\"']([^\"']*).*/\1/p" -- "$name")
            if [[ $program == /* ]]; then name=$program; else name=$(dirname -- "$name")/$program; fi
          fi
          case ${name,,} in
            *.onnx) extras+=,onnx ;;
            *.pt2) extras+=,torch ;;
            *.py:*) if has "${name%:*}" '\b(torch|torchvision|timm)\b'; then extras+=,torch; fi ;;
            *.mlir | *.mlirbc)
              if has "$name" 'torch\.onnx_meta|torch\.operator +"onnx\.'; then
                extras+=,onnx
              elif has "$name" '!torch\.'; then
                extras+=,torch
              fi
              ;;
          esac
        done <<< "$WORKLOAD"$'\n'"${ARGUMENTS//$'\r'/}"
        extras=$(tr , '\n' <<< "$extras" | sed '/^$/d' | sort -u | paste -sd, -)
        python -m pip install "$GITHUB_ACTION_PATH${extras:+[$extras]}"

    - name: Run the matrix
      id: matrix
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        WORKLOAD: ${{ inputs.workload }}
        DRIVERS: ${{ inputs.drivers }}
        SANITIZERS: ${{ inputs.sanitizers }}
        ARGUMENTS: ${{ inputs.arguments }}
        COMPILER: ${{ inputs.compiler }}
        IREE: ${{ inputs.iree }}
        FIND_LINKS: ${{ inputs.find-links }}
        FAIL_ON_SKIP: ${{ inputs.fail-on-skip }}
      run: |
        if [[ $FAIL_ON_SKIP != true && $FAIL_ON_SKIP != false ]]; then
          echo "::error::fail-on-skip must be true or false."
          exit 2
        fi
        reports=$(mktemp -d "$RUNNER_TEMP/ireeharness.XXXXXX")
        echo "reports=$reports" >> "$GITHUB_OUTPUT"

        command=(ireeharness matrix "--driver=${DRIVERS// /}" "--sanitizer=${SANITIZERS// /}")
        command+=("--json=$reports/report.json" "--junit=$reports/report.xml")
        command+=("--sarif=$reports/report.sarif" "--html=$reports/report.html")
        if [[ -n $COMPILER ]]; then command+=("--compiler=$COMPILER"); fi
        if [[ -n $IREE ]]; then command+=("--iree=$IREE"); fi
        while read -r place; do
          if [[ -n $place ]]; then command+=("--find-links=$place"); fi
        done <<< "${FIND_LINKS//$'\r'/}"
        if [[ -n $WORKLOAD ]]; then command+=("$WORKLOAD"); fi
        while read -r argument; do
          if [[ -n $argument ]]; then command+=("$argument"); fi
        done <<< "${ARGUMENTS//$'\r'/}"

        status=0
        "${command[@]}" || status=$?
        echo "status=$status" >> "$GITHUB_OUTPUT"
        if [[ -f $reports/report.sarif ]]; then
          echo "sarif=$reports/report.sarif" >> "$GITHUB_OUTPUT"
        fi
        if ((status != 0)); then exit "$status"; fi

        python -I - "$reports/report.json" <<'PYTHON'
        import json, os, sys

        with open(sys.argv[1], encoding="utf-8") as report:
            skipped = sum(lane["status"] == "skip" for lane in json.load(report)["lanes"])
        strict = os.environ["FAIL_ON_SKIP"] == "true"
        if skipped:
            level = "error" if strict else "warning"
            print(f"::{level}::{skipped} of the lanes did not run. The step summary says why.")
        sys.exit(125 if skipped and strict else 0)
        PYTHON

    - name: Upload the reports
      if: ${{ !cancelled() && inputs.artifact != '' && steps.matrix.outputs.reports != '' }}
      uses: actions/upload-artifact@v5
      with:
        name: ${{ inputs.artifact }}
        path: ${{ steps.matrix.outputs.reports }}
        if-no-files-found: ignore
