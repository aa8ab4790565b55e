PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
DEVELOPING := .venv/.developing
LOWEST := .venv-lowest
# Arguments for pytest: make test TESTS='tests/corerbf -x'
TESTS ?=

.PHONY: demo test test-avx2 test-lowest lint install

demo: $(INSTALLED)
	$(BIN)/convcp-reproduce --scale quick --side-by-side --out results

test: $(DEVELOPING)
	$(BIN)/python -m pytest $(TESTS)

# With AVX-512 off in Numba, NumPy and OpenBLAS, sums round as on another x86 processor.
test-avx2: $(DEVELOPING)
	NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx2,+fma,+bmi,+bmi2 \
	NUMBA_CACHE_DIR='$(CURDIR)/.venv/numba-avx2' \
	NPY_DISABLE_CPU_FEATURES='X86_V4 AVX512_ICL AVX512_SPR' OPENBLAS_CORETYPE=Haswell \
	$(BIN)/python -m pytest $(TESTS)

# The other Numba would overwrite the compiled code that is cached beside the source.
test-lowest: $(LOWEST)/.installed
	NUMBA_CACHE_DIR='$(CURDIR)/$(LOWEST)/numba' $(LOWEST)/bin/python -m pytest $(TESTS)

lint: $(DEVELOPING)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: $(INSTALLED)

$(INSTALLED): pyproject.toml requirements.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python packaging/install.py -r requirements.txt
	touch $@

$(DEVELOPING): pyproject.toml requirements.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python packaging/install.py -r requirements.txt -e '.[dev]'
	touch $@ $(INSTALLED)

# Made anew, since uv would keep an installed version that is above a lowered bound.
$(LOWEST)/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python packaging/install.py --resolution lowest-direct -e '.[dev]'
	touch $@
