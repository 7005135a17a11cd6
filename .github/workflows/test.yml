name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

defaults:
  run:
    shell: bash

jobs:
  lint:
    name: Lint and types
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@v7
        with:
          python-version: "3.11"
      - run: uv sync --locked --all-extras
      - run: uv run ruff check .
      - run: uv run ruff format --check .
      - run: uv run mypy
      - run: uv run lint-imports

  test:
    name: ${{ matrix.os }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.14"]
    steps:
      - name: Keep the line ends that were committed
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@v7
        with:
          python-version: ${{ matrix.python }}
      - name: Cache the embedding model
        uses: actions/cache@v5
        with:
          path: .model_cache
          key: model-${{ runner.os }}
      - run: npm install --no-package-lock
        working-directory: tests/node
      - run: uv sync --locked --all-extras --compile-bytecode
      - run: uv run pytest

  lowest:
    name: Lowest versions
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@v7
        with:
          python-version: "3.11"
      - name: Cache the embedding model
        uses: actions/cache@v5
        with:
          path: .model_cache
          key: model-${{ runner.os }}
      - run: uv venv
      - run: uv pip install --resolution lowest-direct --editable ".[pdf,semantic]"
      # The test tools have no lower bounds. Installing them leaves the versions above as they are.
      - run: uv pip install --group dev
      - run: .venv/bin/pytest
