PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
READY := .venv/ready

.PHONY: install demo test test-team lint check-wheel

install: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	"$(BIN)/pip" install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: $(READY)
	"$(BIN)/linewarden" demo demo

test: $(READY)
	PATH="$(BIN):$$PATH" "$(BIN)/pytest"

test-team: $(READY)
	PATH="$(BIN):$$PATH" bash .ci/servers pytest -m servers

lint: $(READY)
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

check-wheel: $(READY)
	PATH="$(BIN):$$PATH" bash .ci/check-wheel
