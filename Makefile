# Each target sets up what it needs, in a virtual environment inside the checkout.
# For another Python: make test PYTHON=python3.14t VENV=.venv-3.14t

PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check

.PHONY: demo test build lint clean
.PRECIOUS: $(VENV)/.has-%

demo: build
	@for example in socket_read timer_future state_machine own_executor echo; do \
		printf '\n--- examples/%s.py\n' $$example; $(BIN)/python examples/$$example.py || exit; \
	done
	@printf '\n--- a short race\n'
	@$(BIN)/python benchmarks/short_race.py

test: build $(VENV)/.has-test
	$(BIN)/python -m pytest -q $(ARGS)

# Compiles only what has changed.
build: $(VENV)/.has-build
	$(PIP) install --no-build-isolation --editable .

lint: build $(VENV)/.has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	PATH="$(BIN):$$PATH" cython-lint $$(git ls-files '*.pyx' '*.pxd')
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest wakeloop --concise --allowlist tests/stubtest_allowlist.txt

clean:
	rm -rf build dist .venv* src/*.egg-info
	find src -name '*.so' -delete

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)
	$(PIP) install --upgrade 'pip>=25.1'

# One of the dependency groups in pyproject.toml.
$(VENV)/.has-%: pyproject.toml | $(VENV)/pyvenv.cfg
	$(PIP) install --group $*
	@touch $@
