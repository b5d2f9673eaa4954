# Each target creates the virtualenv that it needs. See docs/contributing.md.

PYTHON ?= python3
# A release such as 2.16, or `nightly`. Empty means the newest.
TENSORFLOW ?=
# TensorFlow 2.15.1 has no wheels for Python 3.12 or later.
REFERENCE_PYTHON ?= $(firstword $(foreach python,$(PYTHON) python3.11 python3.10,$(shell \
	$(python) -c 'import sys; sys.version_info < (3, 12) and print(sys.executable)' 2>/dev/null)))
TESTS ?= tests
JOBS ?= auto
# The pairs of TensorFlow and Python that `make matrix` tests.
MATRIX ?= 2.16-3.10 2.17-3.11 2.18-3.12 2.19-3.12 2.20-3.13 2.21-3.13 2.22-3.14 nightly-3.13

VENV := $(if $(TENSORFLOW),.venvs/$(TENSORFLOW),.venv)
REFERENCE_VENV := .venvs/reference
TF1_VENV := .venvs/reference-tf1
RELEASE := $(filter-out nightly,$(TENSORFLOW))
PINS := $(if $(RELEASE),'tensorflow==$(RELEASE).*' 'tf-keras==$(RELEASE).*')
BEFORE_2_18 := $(filter 2.16 2.17,$(TENSORFLOW))
# Those releases need NumPy 1, with which Keras 3.16 cannot save a model.
PINS += $(if $(BEFORE_2_18),'keras<3.16')
# The `tf.io.write_graph` of 2.20 fails with protobuf 7.
PINS += $(if $(filter 2.20,$(TENSORFLOW)),'protobuf<7')
# Real programs that the tests run. Their own requirements would pin TensorFlow to 2.15.
OLDER_PACKAGES := mesh-tensorflow==0.1.21 gin-config==0.5.0 tensorflow-ranking==0.5.5 \
	adanet==0.9.0 dp-accounting==0.4.3 tensorflow-lattice==2.0.13 tensorflow-privacy==0.9.0
# TensorFlow Probability 0.25 needs TensorFlow 2.18.
PROBABILITY := tensorflow-probability==$(if $(BEFORE_2_18),0.24.0,0.25.0)
THEIR_REQUIREMENTS := attrs cloudpickle decorator dm-tree mpmath

# $(call install,VENV) is `pip install`, by way of uv where there is one: it is much faster.
UV := $(shell uv --version 2>/dev/null)
install = $(if $(UV),uv pip install --python $(1)/bin/python,$(1)/bin/python -m pip install)
# uv compiles nothing, and without bytecode each import of TensorFlow takes several times as long.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: test matrix demo lint api bazel reference reference-tf1 moved-names programs benchmark \
	faults differential gpu-check frozen venv reference-venv clean

test: venv
	$(VENV)/bin/python -m pytest -n $(JOBS) --dist worksteal $(TESTS)

# A pair that fails does not stop the others, and make names it.
matrix:
	$(MAKE) --keep-going $(addprefix test-on-,$(MATRIX))

test-on-%:
	$(MAKE) .venvs/python-$(word 2,$(subst -, ,$*))/bin/python
	$(MAKE) test VENV=.venvs/$* TENSORFLOW=$(word 1,$(subst -, ,$*)) \
		PYTHON=.venvs/python-$(word 2,$(subst -, ,$*))/bin/python

demo: venv
	$(VENV)/bin/python examples/digits.py

lint: venv
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports --no-cache

api: venv
	$(VENV)/bin/python tools/generate_api.py

bazel: venv
	VIRTUAL_ENV="$(CURDIR)/$(VENV)" bazel test $(or $(TARGETS),//...)

reference: $(REFERENCE_VENV)/.ready
	$(REFERENCE_VENV)/bin/python tools/record_reference.py $(SUITE)

reference-tf1: $(TF1_VENV)/.ready
	$(TF1_VENV)/bin/python tools/record_reference.py $(SUITE)

moved-names: venv $(REFERENCE_VENV)/.ready $(TF1_VENV)/.ready
	mkdir -p build
	$(TF1_VENV)/bin/python tools/moved_names/survey.py build/names_1.15.json
	$(REFERENCE_VENV)/bin/python tools/moved_names/survey.py build/names_2.15.json
	ESTIMATOR_DROPIN=0 TF_USE_LEGACY_KERAS=1 \
		$(VENV)/bin/python tools/moved_names/survey.py build/names_newest.json
	$(VENV)/bin/python tools/moved_names/generate.py \
		build/names_1.15.json build/names_2.15.json build/names_newest.json

programs: venv $(REFERENCE_VENV)/.ready $(TF1_VENV)/.ready
	$(if $(SOURCES),,$(error Set SOURCES to the folder that holds the programs' checkouts))
	$(VENV)/bin/python -m tools.programs.run --sources "$(SOURCES)" \
		--tf1-python "$(CURDIR)/$(TF1_VENV)/bin/python" \
		--reference-python "$(CURDIR)/$(REFERENCE_VENV)/bin/python" $(ARGS)

benchmark: venv $(REFERENCE_VENV)/.ready
	$(VENV)/bin/python tools/benchmark/run.py \
		--reference-python "$(CURDIR)/$(REFERENCE_VENV)/bin/python" $(ARGS)

differential: venv $(REFERENCE_VENV)/.ready
	$(VENV)/bin/python -m tests.differential.campaign \
		--reference-python "$(CURDIR)/$(REFERENCE_VENV)/bin/python" $(ARGS)

# With few arenas, memory that glibc keeps for ended threads does not look like a leak.
faults: venv
	MALLOC_ARENA_MAX=2 $(VENV)/bin/python tools/fault_campaign.py $(ARGS)
	$(VENV)/bin/python tools/storage_campaign.py $(STORAGE_ARGS)

gpu-check: venv
	$(VENV)/bin/python tools/gpu_check.py $(ARGS)

# Freezes the demo with PyInstaller and runs it. It takes some minutes.
frozen: venv
	$(call install,$(VENV)) pyinstaller
	$(VENV)/bin/pyinstaller --noconfirm --specpath build examples/digits.py
	dist/digits/digits

venv: $(VENV)/.ready

reference-venv: $(REFERENCE_VENV)/.ready

$(VENV)/.ready: pyproject.toml tf_estimator_next.pth Makefile
	$(PYTHON) -m venv $(VENV)
	$(call install,$(VENV)) --editable '.[test,lint]' $(PINS) $(THEIR_REQUIREMENTS)
	$(call install,$(VENV)) --no-deps $(OLDER_PACKAGES) $(PROBABILITY)
ifeq ($(TENSORFLOW),nightly)
# The nightly builds have other names than the releases, and the same files.
	$(VENV)/bin/python -m pip uninstall --yes tensorflow keras tf-keras
	$(call install,$(VENV)) tf-nightly tf-keras-nightly keras-nightly
endif
	touch $@

.venvs/python-%/bin/python:
	micromamba create --quiet --yes --prefix "$(CURDIR)/.venvs/python-$*" --channel conda-forge python=$*

$(REFERENCE_VENV)/.ready: Makefile
	$(if $(REFERENCE_PYTHON),,$(error TensorFlow 2.15.1 needs Python 3.10 or 3.11. Set REFERENCE_PYTHON))
	$(REFERENCE_PYTHON) -m venv $(REFERENCE_VENV)
	$(call install,$(REFERENCE_VENV)) tensorflow==2.15.1 mock pandas pytest scikit-learn \
		$(THEIR_REQUIREMENTS)
	$(call install,$(REFERENCE_VENV)) --no-deps $(OLDER_PACKAGES) tensorflow-probability==0.23.0
	touch $@

# TensorFlow 1.15.5 needs Python 3.7, which micromamba provides.
$(TF1_VENV)/.ready:
	micromamba create --quiet --yes --prefix "$(CURDIR)/$(TF1_VENV)" --channel conda-forge python=3.7 pip
	$(TF1_VENV)/bin/python -m pip install tensorflow==1.15.5 'protobuf<3.21'
	touch $@

clean:
	rm -rf .venv .venvs build dist .hypothesis .mypy_cache .pytest_cache .ruff_cache
