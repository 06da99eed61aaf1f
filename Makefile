# Each target sets up what it needs, in a virtual environment inside the checkout.
# For another Python: make test PYTHON=python3.14t VENV=.venv-3.14t
# For a build that compiles quickly and runs slowly: make test CFLAGS=-O0

PYTHON ?= python3
VENV ?= .venv
# Not an absolute path, which could have a space in it.
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check

.PHONY: demo check test build lint strict sanitize proofs conformance packaging platforms soak
.PHONY: bench bench-features bench-workers clean
.DELETE_ON_ERROR:
.PRECIOUS: $(VENV)/.has-%

demo: build
	@for example in socket_read timer_future state_machine own_executor echo; do \
		printf '\n--- examples/%s.py\n' $$example; $(BIN)/python examples/$$example.py || exit; \
	done
	@printf '\n--- a short race\n'
	@$(BIN)/python benchmarks/short_race.py

test: build $(VENV)/.has-test
	$(BIN)/python -m pytest -q $(ARGS)

# Lint runs beside the tests, and is shown only if it fails. `-o build` skips a second build.
LINT_LOG := $(VENV)/lint.log
check: build $(VENV)/.has-test $(VENV)/.has-lint
	@$(MAKE) --no-print-directory -o build lint >$(LINT_LOG) 2>&1 & lint=$$!; \
	$(BIN)/python -m pytest -q $(ARGS) && tests=passed || tests=FAILED; \
	wait $$lint && lint=passed || { lint=FAILED; printf '\n--- lint\n'; cat $(LINT_LOG); }; \
	printf '\ntests %s, lint %s\n' $$tests $$lint; [ $$tests = passed ] && [ $$lint = passed ]

# Compiles only what has changed.
build: $(VENV)/.has-build
	$(PIP) install --no-build-isolation --editable .

lint: build $(VENV)/.has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	PATH="$(abspath $(BIN)):$$PATH" cython-lint $$(find src examples -name '*.pyx' -o -name '*.pxd')
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --follow-imports silent $$(find src -name 'windows_*.py')
	$(BIN)/python -m mypy.stubtest wakeloop --concise --allowlist tests/stubtest_allowlist.txt

# The tests again, with the interpreter's own checks on.
strict: build $(VENV)/.has-test
	PYTHONDEVMODE=1 $(BIN)/python -X dev -W error -m pytest -q $(ARGS)

# The tests again, on a build with AddressSanitizer and UndefinedBehaviorSanitizer.
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
SANITIZED := build/sanitized-$(notdir $(VENV))
sanitize: build $(VENV)/.has-test
	CFLAGS='-O1 -fwrapv $(SANITIZERS)' LDFLAGS='$(SANITIZERS)' \
		$(BIN)/python setup.py --quiet build --build-base $(SANITIZED) --build-lib $(SANITIZED)/lib
	PYTHONPATH="$(abspath $(SANITIZED))/lib" PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0 \
		LD_PRELOAD=$$(cc -print-file-name=libasan.so) $(BIN)/python -m pytest -q $(ARGS)

proofs:
	csrc/proofs/run

# Other projects' suites: all six, or those named in SUITES.
conformance: build
	conformance/run $(BIN)/python $(SUITES)

packaging:
	.ci/packaging "$(PYTHON)"

# The tests on Windows and on x86-64, under emulators, and a build for each platform that cannot be run.
platforms:
	for platform in macos musl clang; do platforms/build $$platform || exit; done
	platforms/build windows
	platforms/build x86-64
	platforms/run x86-64 -m pytest -q $(ARGS) >build/for-x86-64/tests.log 2>&1 & other=$$!; \
	platforms/run windows -m pytest -q $(ARGS); status=$$?; \
	wait $$other || status=1; cat build/for-x86-64/tests.log; exit $$status

# Free-threaded Python's allocator otherwise keeps up to 30 MiB of freed pages, which looks like growth.
SECONDS_TO_SOAK ?= 60
soak: build
	MIMALLOC_PURGE_DELAY=0 $(BIN)/python tests/scripts/soak.py $(SECONDS_TO_SOAK)

# Every row, or those named in ARGS. For its options: make bench ARGS=--help
bench: build $(VENV)/.has-bench
	$(BIN)/python benchmarks/run.py $(ARGS)

# Each feature beside its peers.
bench-features: build $(VENV)/.has-bench
	$(BIN)/python benchmarks/features/run.py $(ARGS)

# The rows that need a free-threaded Python, with TonIO as their one peer.
bench-workers: build $(VENV)/.has-bench-workers
	$(BIN)/python benchmarks/run.py $(ARGS)

clean:
	rm -rf build dist .venv* *.egg-info
	find src -name '*.so' -delete

$(VENV)/pyvenv.cfg:
	@"$(PYTHON)" platforms/check_python.py
	"$(PYTHON)" -m venv $(VENV)
	$(PIP) install --upgrade 'pip>=25.1'

# One of the dependency groups in pyproject.toml.
$(VENV)/.has-%: pyproject.toml | $(VENV)/pyvenv.cfg
	$(PIP) install --group $*
	@touch $@
