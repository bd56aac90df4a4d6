# Copy to .github/workflows/claims.yml. It needs claims/, a model card in README.md, and a
# requirements-claims.txt that names pytest-ei by its git URL or as a wheel.
name: claims

on:
  pull_request:
  push:
    branches: [main]
  workflow_dispatch:
    inputs:
      checkpoint:
        description: Judge the claims on other weights, as NAME=SOURCE[@REVISION]
        required: false

permissions:
  contents: read

env:
  # On GPU runners, use "torch==2.16.0" and https://pypi.org/simple.
  TORCH: torch==2.16.0
  TORCH_INDEX: https://download.pytorch.org/whl/cpu

jobs:
  shard:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4] # count up from 1
    env:
      SHARD: ${{ matrix.shard }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.15"
          cache: pip
          cache-dependency-path: requirements-claims.txt
      - name: Install
        run: |
          pip install "$TORCH" --index-url "$TORCH_INDEX"
          pip install -r requirements-claims.txt
      - name: Restore the models
        id: models
        uses: actions/cache/restore@v5
        with:
          path: ~/.cache/huggingface/hub
          key: models-${{ matrix.shard }}-${{ hashFiles('models/**', 'claims/**/ei.lock') }}
          restore-keys: models-${{ matrix.shard }}-
      - name: Restore earlier results
        id: results
        uses: actions/cache/restore@v5
        with:
          path: ${{ runner.temp }}/ei-cache
          key: ei-${{ matrix.shard }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: ei-${{ matrix.shard }}-
      - name: Judge the claims
        env:
          SHARDS: ${{ strategy.job-total }}
          CHECKPOINT: ${{ inputs.checkpoint }}
          EI_CACHE: ${{ runner.temp }}/ei-cache
          HF_TOKEN: ${{ secrets.HF_TOKEN }} # only for gated models
        run: >-
          pytest claims/ --ei-shard "$SHARD/$SHARDS" ${CHECKPOINT:+"--ei-model=$CHECKPOINT"}
          --ei-json "shards/$SHARD.json" --junitxml "shards/$SHARD.xml"
      # A red run keeps its caches and its record too.
      - uses: actions/cache/save@v5
        if: ${{ !cancelled() && !inputs.checkpoint && steps.models.outputs.cache-hit != 'true' }}
        with:
          path: ~/.cache/huggingface/hub
          key: ${{ steps.models.outputs.cache-primary-key }}
      - uses: actions/cache/save@v5
        if: ${{ !cancelled() }}
        with:
          path: ${{ runner.temp }}/ei-cache
          key: ${{ steps.results.outputs.cache-primary-key }}
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          path: shards/
          overwrite: true

  # Make this the required check. It is red if any shard is red, unfinished or missing.
  verdict:
    needs: shard
    # GitHub counts a skipped job as passed, so this one runs even in a cancelled run.
    if: ${{ always() }}
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.15"
          cache: pip
          cache-dependency-path: requirements-claims.txt
      - name: Install
        run: |
          pip install "$TORCH" --index-url "$TORCH_INDEX"
          pip install -r requirements-claims.txt
      - uses: actions/download-artifact@v7
        with:
          pattern: shard-*
          merge-multiple: true
          path: shards/
      - name: Join the shards
        run: ei merge shards/*.json -o record.json
      - name: Report
        if: ${{ !cancelled() }}
        run: ei report record.json --html report.html --markdown "$GITHUB_STEP_SUMMARY"
      - name: Check the model card
        if: ${{ !cancelled() && !inputs.checkpoint }}
        run: ei card record.json README.md --check
      # README.md is the pinned model's card.
      - name: Write the checkpoint's card
        if: ${{ !cancelled() && inputs.checkpoint }}
        run: ei card record.json card.md
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: report
          path: |
            record.json
            report.html
            card.md
          overwrite: true
