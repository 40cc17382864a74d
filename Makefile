PYTHON ?= python$(file < .python-version)
BIN := $(CURDIR)/.venv/bin
READY := .venv/ready
# Two processes, each on one core.
PYTEST := PATH="$(BIN):$$PATH" OMP_NUM_THREADS=1 "$(BIN)/pytest" --numprocesses 2 --dist loadfile

.PHONY: install demo test test-slow test-team lint check-wheel benchmark

install: $(READY)

$(READY): pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv .venv
	"$(BIN)/pip" install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: $(READY)
	"$(BIN)/linewarden" demo demo

test: $(READY)
	$(PYTEST) -m "not servers and not slow" --timeout 300

test-slow: $(READY)
	$(PYTEST) -m slow

test-team: $(READY)
	PATH="$(BIN):$$PATH" bash .ci/servers pytest -m servers

lint: $(READY)
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

benchmark: $(READY)
	@test -d "$(DATA)" || { echo "Give the folder of public data sets: make benchmark DATA=DIR" >&2; exit 2; }
	for name in commands tracing memory retrain_memory training predicting fleet tuning; do \
		PATH="$(BIN):$$PATH" python benchmarks/$$name.py --data "$(DATA)" || exit; \
	done

check-wheel: $(READY)
	PATH="$(BIN):$$PATH" bash .ci/check-wheel
