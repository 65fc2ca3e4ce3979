name: Set up
description: Python, the locked packages, and upstream's CRDs and templates
runs:
  using: composite
  steps:
    - uses: actions/setup-python@v6
      with:
        python-version: "3.11"
        cache: pip
        cache-dependency-path: requirements/*.lock
    - shell: bash
      run: |
        make .venv/installed
        scripts/fetch-upstream "$RUNNER_TEMP/upstream"
        echo "KUBEGUIDES_UPSTREAM=$RUNNER_TEMP/upstream" >> "$GITHUB_ENV"
