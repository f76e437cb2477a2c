# Checks of other Pythons, compilers and processors. They need Linux on x86-64.
PYTHONS ?= python3.14 python3.15
TRY_INSTALL := TESTS='$(TESTS)' EXTRAS='$(EXTRAS)' tools/try_install.sh

CONDA_CREATE ?= micromamba create --quiet --yes --override-channels --channel conda-forge
# The ordinary build, for environments other than .venv: one abi3 module serves every Python.
SITE := build/release/site
PLOT_AND_DASK := matplotlib 'dask[array,distributed]'

CHECKS := check-wheel check-git check-oldest check-newest check-conda check-clang check-windows \
	check-no-avx check-arm check-workflows
.PHONY: check-all $(CHECKS)

check-all: $(CHECKS)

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

# Pre-releases too.
check-newest: $(SITE)
	rm -rf build/newest
	$(lastword $(PYTHONS)) -m venv build/newest
	build/newest/bin/pip install --quiet 'pip>=25.3'
	build/newest/bin/pip install --quiet --no-compile --pre scikit-learn
	PYTHONPATH=$(CURDIR)/$< build/newest/bin/python -W error tools/smoke.py
	$(if $(TESTS),build/newest/bin/pip install --quiet --no-compile --group test \
		$(PLOT_AND_DASK))
	$(if $(TESTS),PYTHONPATH=$(CURDIR)/$< build/newest/bin/python -m pytest $(TESTS))

# With these builds of BLAS, unlike the wheels', each thread has a limit of its own.
build/conda-mkl: BLAS = 'libblas=*=*mkl'
build/conda-openmp: BLAS = 'libblas=*=*openblas' 'libopenblas=*=*openmp*'
build/conda-%:
	$(CONDA_CREATE) --prefix $(CURDIR)/$@ python=3.14 scikit-learn 'threadpoolctl>=3.7' pytest $(BLAS)

check-conda: $(SITE) build/conda-mkl build/conda-openmp
	for blas in mkl openmp; do \
		export PYTHONPATH=$(CURDIR)/$<; \
		build/conda-$$blas/bin/python tools/smoke.py && \
		build/conda-$$blas/bin/python -m pytest tests/test_threads.py tests/test_schedule.py \
		|| exit; \
	done

check-windows: $(SITE) build/windows/python .venv/group-windows
	$(BIN)/python tools/build_for_windows.py build/release build/windows
	tools/wine_python.sh tools/smoke.py
	$(if $(TESTS),tools/wine_python.sh -m pytest $(TESTS))

# pip reads requirements' markers for this system, so colorama and tzdata are named here.
# Python's `_wmi` module does not work under wine; without it, `platform` finds its facts elsewhere.
build/windows/python: | .venv/pip
	$(CONDA_CREATE) --prefix $(CURDIR)/$@.part --platform win-64 python=3.14
	rm $@.part/DLLs/_wmi.pyd
	$(PIP) --target $@.part/Lib/site-packages --platform win_amd64 --python-version 3.14 \
		--only-binary :all: --no-compile scikit-learn $(PLOT_AND_DASK) \
		colorama tzdata --group test
	mv $@.part $@

build/clang/site: export CC = clang
check-clang: build/clang/site .venv/extras .venv/group-test
	PYTHONPATH=$(CURDIR)/$< $(BIN)/python tools/smoke.py
	$(if $(TESTS),PYTHONPATH=$(CURDIR)/$< $(BIN)/pytest $(TESTS))

check-no-avx: .venv/fastsmo
	qemu-x86_64 -cpu Nehalem $(BIN)/python tools/smoke.py

# qemu's default processor has SME, with which OpenBLAS gives scikit-learn wrong products.
build/arm/site: MESON_FLAGS = --cross-file=$(CURDIR)/tools/aarch64.ini
check-arm: build/arm/site build/arm/root
	PYTHONPATH=$(CURDIR)/$<:$(CURDIR)/build/arm/root/packages \
		qemu-aarch64 -cpu neoverse-n1 -L /usr/aarch64-linux-gnu \
		build/arm/root/bin/python3 tools/smoke.py

build/arm/root: | .venv/pip
	$(CONDA_CREATE) --prefix $(CURDIR)/$@.part --platform linux-aarch64 python=3.14 libstdcxx
	$(PIP) --target $@.part/packages --only-binary :all: --no-compile --python-version 3.14 \
		--platform manylinux_2_28_aarch64 scikit-learn
	mv $@.part $@

check-workflows:
	actionlint
