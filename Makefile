# Each target installs what it needs into .venv. See docs/contributing.md.
PYTHON ?= python3
TESTS ?= tests

BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)
PIP := $(BIN)/pip install --quiet
EXTRAS := [plot,dask,onnx]
# Folders are listed too, so that removing a file counts as a change.
SOURCES := pyproject.toml meson.build meson.options \
	$(shell find src -name __pycache__ -prune -o ! -name '*.so' -print)
# Each kind of build keeps its own folder, so only what changed is compiled again.
install_from = $(PIP) --no-build-isolation -Cbuild-dir=build/$(1)/meson

.PHONY: demo test check-consumers fuzz lint sanitize wheel bench dashboard regressions clean
.NOTPARALLEL:

demo: .venv/fastsmo
	$(BIN)/python examples/demo.py

test: .venv/fastsmo .venv/extras .venv/group-test .venv/group-consumers
	$(BIN)/pytest $(TESTS)

# These libraries are large, and hold back the versions of others, so they stay out of .venv.
check-consumers: build/release/site build/consumers/installed
	REQUIRE_CONSUMERS=1 PYTHONPATH=$(CURDIR)/$< \
		build/consumers/bin/python -m pytest tests/test_other_libraries.py \
		tests/test_margin_report.py tests/test_displays.py -k 'other_libraries or resampl'

build/consumers/installed: pyproject.toml | .venv/pip
	$(PYTHON) -m venv --clear $(@D)
	$(BIN)/pip --python $(@D)/bin/python install --quiet --group heavy-consumers
	touch $@

fuzz: .venv/fastsmo
	PYTHONPATH=tests $(BIN)/python -m fuzz --count 3000 $(FUZZ_FLAGS)

lint: .venv/extras .venv/group-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/cython-lint $(filter %.pyx %.pxd %.pxi,$(SOURCES))
	$(BIN)/mypy

# Python itself is not instrumented, so the runtime is preloaded, along with the C++ library
# whose exceptions it hooks. Reports go to file descriptor 2, which pytest must not capture.
sanitize: build/sanitize/site .venv/extras .venv/group-test
	PYTHONPATH="$(CURDIR)/$<" PYTHONMALLOC=malloc \
	LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so.6)" \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
	UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1 \
	$(BIN)/pytest --capture=sys $(TESTS)

wheel: .venv/group-wheel
	rm -rf dist wheelhouse
	$(BIN)/python -m build
	$(BIN)/auditwheel repair dist/*.whl
	$(BIN)/python tools/inspect_wheel.py wheelhouse/*.whl

# sklearnex is left out: it is slow to import, and every measure has a process of its own.
bench: .venv/fastsmo .venv/asv-machine
	$(BIN)/asv run --python=same --quick --show-stderr --bench 'small(?!.*sklearnex)'

COMMITS ?= main --max-count=3
BENCH ?= small
PORT ?= 8080
dashboard: .venv/asv-machine
	$(BIN)/asv run --skip-existing --bench "$(BENCH)" $(ASV_FLAGS) "$(COMMITS)"
	$(BIN)/asv publish
	$(if $(OFFLINE),$(BIN)/python tools/offline_dashboard.py .asv/html)
	$(BIN)/python -m http.server --bind 127.0.0.1 --directory .asv/html $(PORT)

BASE ?= main
regressions: .venv/asv-machine
	$(BIN)/asv continuous --factor 1.5 --bench "$(BENCH).*'(fastsmo|path)'" $(ASV_FLAGS) \
		$(BASE) HEAD

clean:
	rm -rf .venv .asv/env build dist wheelhouse

.venv/pip:
	$(PYTHON) -m venv .venv
	$(PIP) 'pip>=25.3'
	touch $@

.PRECIOUS: .venv/group-%
.venv/group-%: pyproject.toml .venv/pip
	$(PIP) --group $*
	touch $@

.venv/fastsmo: $(SOURCES) .venv/group-build
	$(call install_from,release) .
	touch $@

.venv/extras: pyproject.toml | .venv/fastsmo
	$(call install_from,release) '.$(EXTRAS)'
	touch $@

.venv/asv-machine: .venv/group-bench
	$(BIN)/asv machine --yes
	touch $@

# Other builds go beside the installed one, and PYTHONPATH selects them.
build/%/site: $(SOURCES) .venv/group-build
	rm -rf $@
	$(call install_from,$*) --no-deps --target $@ $(addprefix -Csetup-args=,$(MESON_FLAGS)) .

build/sanitize/site: export CC = gcc
build/sanitize/site: MESON_FLAGS = -Db_sanitize=address,undefined -Dbounds_checks=true \
	-Doptimization=1 -Ddebug=true

include tools/portability.mk
