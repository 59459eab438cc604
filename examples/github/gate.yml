# Copy this to .github/workflows/ in your project. It needs no secret and no API key:
# commit tests/recordings/ and playhead.keys, as `playhead keep` wrote them.
name: Playhead gate

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    env:
      # Playhead is not on PyPI. Set the repository variable PLAYHEAD_SOURCE to a git URL, as in
      # git+https://HOST/OWNER/playhead.git@COMMIT, or keep a copy at this path.
      SOURCE: ${{ vars.PLAYHEAD_SOURCE || './vendor/playhead' }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install Playhead and the project
        run: python -m pip install "$SOURCE" --editable .
      - name: Run the gate
        run: >-
          playhead gate tests/recordings
          --json-file reports/gate.json
          --junit reports/gate.xml
          --markdown "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: playhead-gate
          path: reports/
