PYTHON ?= python3
BIN := .venv/bin
TORCH := torch==2.13.0

.PHONY: claims test test-models lint selftest bench

claims: .venv/installed
	$(BIN)/pytest claims/

test: .venv/installed
	$(BIN)/pytest tests/ -n 2 --dist loadfile -m "not (pretrained or families)"

test-models: .venv/installed
	$(BIN)/pytest tests/ -n 2 --dist loadfile -m "pretrained or families"

selftest: .venv/installed
	$(BIN)/ei selftest

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed
	$(BIN)/pip install -q '$(TORCH)' -e '.[bench]'
	$(BIN)/python benchmarks/peers.py
	$(BIN)/python benchmarks/label_cost.py
	$(BIN)/python benchmarks/group_ablation.py
	$(BIN)/python benchmarks/dynamics_speed.py
	$(BIN)/python benchmarks/second_run.py

# Without a GPU, take torch's CPU build: from pip's own sources if they have it, else from
# PyTorch's index. On macOS the plain build is already the CPU one.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	if [ "$$(uname)" = Linux ] && ! nvidia-smi >/dev/null 2>&1; then \
	    $(BIN)/pip install -q '$(TORCH)+cpu' 2>/dev/null || \
	    $(BIN)/pip install -q '$(TORCH)' --index-url https://download.pytorch.org/whl/cpu; \
	fi
	$(BIN)/pip install -q '$(TORCH)' -e '.[dev]'
	touch $@
