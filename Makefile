PYTHON ?= python3
BIN := .venv/bin
TORCH := torch==2.16.0

# Some images set this. Each process would then compile pytest's plugins, this one too, anew.
unexport PYTHONDONTWRITEBYTECODE

# A thread for each worker: more would only compete for the two cores.
TESTS := OMP_NUM_THREADS=1 $(BIN)/pytest tests/ -n 2 --dist worksteal

.PHONY: claims test test-slow test-models lint selftest bench gpu

claims: .venv/installed
	$(BIN)/pytest claims/ -n 2

test: .venv/installed
	$(TESTS) -m "not (slow or pretrained or families)"

test-slow: .venv/installed
	$(TESTS) -m "slow and not (pretrained or families)"

test-models: .venv/installed
	$(TESTS) -m "pretrained or families"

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
	$(BIN)/python benchmarks/scale.py

gpu: .venv/installed
	$(BIN)/python benchmarks/gpu.py
	$(BIN)/pytest tests/ -n 8 -m "not pretrained"

# Without a GPU, take torch's CPU build, which is 3 GB smaller, if its index can be reached.
# On macOS the plain build is already the CPU one.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	if [ "$$(uname)" = Linux ] && ! nvidia-smi >/dev/null 2>&1; then \
	    $(BIN)/pip install -q '$(TORCH)' --retries 0 \
	        --index-url https://download.pytorch.org/whl/cpu 2>/dev/null || true; \
	fi
	$(BIN)/pip install -q '$(TORCH)' -e '.[dev]'
	$(BIN)/python -m compileall -q pytest_ei
	touch $@
