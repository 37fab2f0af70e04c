PYTHON ?= python3
BIN := .venv/bin
# Python compiles the few modules that it imports, which is quicker than pip compiling them all.
INSTALL ?= $(BIN)/python -m pip install --quiet --no-compile

.PHONY: demo test lint install

demo: .venv/examples.stamp
	$(BIN)/jaxfit fit example:covid --rank 3 --out out/demo --overwrite

# A second BLAS thread would only spin on the other worker's core. Many tests start a Python of
# their own, and each would compile JAX's modules again if bytecode were not kept.
test: .venv/dev.stamp
	OPENBLAS_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest -n 2 --dist loadfile -q

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright
	$(BIN)/lint-imports

install: .venv/dev.stamp

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One stamp for each extra, so that the demo does not install the test tools.
.venv/%.stamp: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable ".[$*]"
	touch $@
