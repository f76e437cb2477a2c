# Checks of other Pythons, compilers and processors. They need Linux on x86-64.
PYTHONS ?= python3.11 python3.12 python3.13
TRY_INSTALL := TESTS='$(TESTS)' EXTRAS='$(EXTRAS)' tools/try_install.sh

.PHONY: check-all check-wheel check-git check-oldest check-clang check-no-avx check-arm \
	check-workflows

check-all: check-wheel check-git check-oldest check-clang check-no-avx check-arm check-workflows

check-wheel: wheel
	for python in $(PYTHONS); do $(TRY_INSTALL) $$python $(CURDIR)/wheelhouse/*.whl || exit; done

check-git: .venv/pip
	$(TRY_INSTALL) $(PYTHON) git+file://$(CURDIR)

# Every "name>=version" in pyproject.toml becomes "name==version", for the build tools too.
check-oldest: .venv/pip
	mkdir -p build
	sed -nE '/^\[dependency-groups/q; p' pyproject.toml | sed -E 's/\[[a-z,]+\]>=/>=/' \
		| grep -oE '[A-Za-z0-9-]+>=[0-9.]+' | sed 's/>=/==/' | tee build/oldest.txt
	$(TRY_INSTALL) $(firstword $(PYTHONS)) file://$(CURDIR) \
		--constraint build/oldest.txt --build-constraint build/oldest.txt

build/clang/site: export CC = clang
check-clang: build/clang/site .venv/extras .venv/group-test
	PYTHONPATH=$(CURDIR)/$< $(BIN)/python tools/smoke.py
	$(if $(TESTS),PYTHONPATH=$(CURDIR)/$< $(BIN)/pytest $(TESTS))

check-no-avx: .venv/fastsmo
	qemu-x86_64 -cpu Nehalem $(BIN)/python tools/smoke.py

build/arm/site: MESON_FLAGS = --cross-file=$(CURDIR)/tools/aarch64.ini
check-arm: build/arm/site build/arm/root
	PYTHONPATH=$(CURDIR)/$<:$(CURDIR)/build/arm/root/packages \
		qemu-aarch64 -L build/arm/root build/arm/root/usr/bin/python3 tools/smoke.py

build/arm/root: | .venv/pip
	tools/fetch_arm_python.sh $@

check-workflows:
	actionlint
