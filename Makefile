# Every target installs what it needs. CONTRIBUTING.md describes them.
PYTHON ?= python3
VENV ?= .venv
export PYTHON VENV
BIN := $(VENV)/bin

CORE := $(shell find src cuda -name '*.c' -not -path 'src/python/*')
C_SOURCES := $(shell find src cuda tests benchmarks docs -name '*.c')
HEADERS := $(shell find src cuda tests -name '*.h')
KERNEL_SOURCES := cuda/kernel.cu $(wildcard tests/cuda/*/*.cpp)
CONVERTER := $(filter src/base/% src/convert/%,$(CORE))
objects = $(1:%.c=build/objects/%.o)
WARNINGS := -Wall -Wextra -Wshadow -Wvla -Wstrict-prototypes -Wno-missing-field-initializers
C_FLAGS := -std=c11 -D_GNU_SOURCE -O3 -g -ffp-contract=off -fno-math-errno -fno-trapping-math -pthread -Isrc -I. $(WARNINGS)
SANITIZE := -O1 -DVT_SANITIZE -fsanitize=address,undefined -fno-sanitize-recover=all
FFMPEG_CFLAGS = $(shell pkg-config --cflags libavformat libavcodec libswscale libswresample libavutil zlib)
FFMPEG_LIBS = $(shell pkg-config --libs libavformat libavcodec libswscale libswresample libavutil zlib)
BINDING_FLAGS = -DPy_LIMITED_API=0x030B0000 $(shell $(BIN)/python -c \
	'import numpy, sysconfig; print("-isystem", numpy.get_include(), "-isystem", sysconfig.get_path("include"))')
FFMPEG_VERSIONS ?= 5.1 6 7 8 9
PREFIX ?= /usr/local
CORPUS ?= build/corpus
FUZZ_SECONDS ?= 600
FUZZ_FLAGS ?= -max_total_time=$(FUZZ_SECONDS)
PYTEST_FLAGS ?= -q -n auto --maxprocesses 8 --dist worksteal
# pytest limits each of its own tests. This limits the C test programs, with their compilation.
TIMEOUT := timeout --verbose 10m
# The tests start hundreds of interpreters, and each would compile the package anew.
unexport PYTHONDONTWRITEBYTECODE

# The checks need an nvcc. Where there is none, NVIDIA's is fetched from PyPI.
FETCHED_NVCC := $(abspath $(VENV))/nvcc/nvidia/cu13/bin/nvcc
ifeq ($(origin NVCC),undefined)
NEEDS_NVCC := $(filter test check-% wheel,$(MAKECMDGOALS))
NVCC := $(firstword $(shell command -v nvcc) $(wildcard /usr/local/cuda/bin/nvcc $(FETCHED_NVCC)) $(if $(NEEDS_NVCC),$(FETCHED_NVCC)))
endif
export NVCC

.PHONY: demo build lib install-lib test lint lint-python lint-c format docs wheel gpu-bundle bench bench-kernels clean
.PHONY: check-all check-sanitize check-sanitize-quick check-slow check-arm check-ffmpeg check-wheel check-fuzz fuzz
.PHONY: check-frameworks
.SECONDARY:
JOBS := -j$(shell getconf _NPROCESSORS_ONLN)

demo: build
	@$(BIN)/python tools/demo.py $(if $(VIDEO),"$(VIDEO)")

# ---- Set-up ----

$(BIN)/pip:
	@tools/install-system build
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-%: tools/requirements/%.txt | $(BIN)/pip
	$(BIN)/pip install -q -r $<
	@touch $@

$(FETCHED_NVCC): | $(BIN)/pip
	$(BIN)/pip install -q --target $(VENV)/nvcc -r tools/requirements/nvcc.txt

build: $(VENV)/has-vidtensor

$(VENV)/has-vidtensor: $(filter src/% cuda/%,$(C_SOURCES) $(HEADERS) $(KERNEL_SOURCES)) setup.py pyproject.toml $(VENV)/has-build \
		$(filter $(FETCHED_NVCC),$(NVCC))
	@tools/install-system build
	$(BIN)/pip install -q --no-build-isolation --no-deps -e .
	@touch $@

# ---- The C library ----

build/objects/%.o: %.c $(HEADERS)
	@mkdir -p $(@D)
	@$(CC) $(C_FLAGS) -D_FILE_OFFSET_BITS=64 -fPIC -fvisibility=hidden $(FFMPEG_CFLAGS) -c $< -o $@

build/lib/libvidtensor.so.1: $(call objects,$(CORE))
	@mkdir -p build/lib build/include
	@$(CC) -shared -pthread -Wl,-soname,$(@F) -Wl,--no-undefined $^ $(FFMPEG_LIBS) -lm -ldl -o $@
	@ln -sf $(@F) build/lib/libvidtensor.so
	@cp src/vidtensor.h build/include/

lib:
	@tools/install-system build
	@$(MAKE) -s $(JOBS) build/lib/libvidtensor.so.1

install-lib: lib
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/include build/include/vidtensor.h
	install -D -t $(DESTDIR)$(PREFIX)/lib build/lib/libvidtensor.so.1
	ln -sf libvidtensor.so.1 $(DESTDIR)$(PREFIX)/lib/libvidtensor.so

# ---- Checks ----

include tests/c/rules.mk

test: build lib $(VENV)/has-test
	@tools/install-system cuda
	@$(TIMEOUT) $(MAKE) -s $(JOBS) test-c
	$(BIN)/pytest $(PYTEST_FLAGS) -m 'not slow and not costly'

lint: lint-python lint-c

lint-python: build $(VENV)/has-test $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo --no-cache

lint-c: $(VENV)/has-build $(VENV)/has-lint
	$(BIN)/clang-format --dry-run --Werror $(C_SOURCES) $(HEADERS) $(KERNEL_SOURCES)
	@$(CC) $(C_FLAGS) -Werror $(FFMPEG_CFLAGS) $(BINDING_FLAGS) -fsyntax-only $(C_SOURCES)
	@echo $(C_SOURCES) | xargs -n 4 -P "$$(nproc)" sh -c \
		'$(BIN)/clang-tidy --quiet "$$@" -- $(C_FLAGS) $(FFMPEG_CFLAGS) $(BINDING_FLAGS)' clang-tidy

format: $(VENV)/has-lint
	$(BIN)/ruff check -q --fix-only .
	$(BIN)/ruff format -q .
	@$(BIN)/clang-format -i $(C_SOURCES) $(HEADERS) $(KERNEL_SOURCES)

docs: build $(VENV)/has-docs
	$(BIN)/mkdocs build --strict

# The quick run reads every odd file, and tries each kind of source and output, but leaves out the large clips.
check-sanitize-quick: export VIDTENSOR_TEST_CLIPS :=
check-sanitize-quick: SANITIZED_ARGUMENTS := $(patsubst %,tests/test_%.py,files getters outputs sources)
check-sanitize: SANITIZED_ARGUMENTS := tests --timeout 600

check-sanitize check-sanitize-quick: $(VENV)/has-build $(VENV)/has-test $(filter $(FETCHED_NVCC),$(NVCC))
	@tools/install-system build
	@tools/install-system cuda
	@$(TIMEOUT) $(MAKE) -s $(JOBS) test-c-sanitize
	tools/test-variant sanitize $(PYTEST_FLAGS) -m 'not slow and not plain_build and not forks' $(SANITIZED_ARGUMENTS)

check-slow: build $(VENV)/has-test $(VENV)/has-slow
	@tools/install-system cuda
	$(BIN)/pytest $(PYTEST_FLAGS) -m 'slow or costly'

check-arm: $(VENV)/has-build
	@tools/install-system arm
	@mkdir -p build
	aarch64-linux-gnu-gcc $(C_FLAGS) -Werror -static tests/c/test_kernels.c $(CONVERTER) -lm -o build/test_kernels_arm
	$(TIMEOUT) qemu-aarch64 build/test_kernels_arm
	$(MAKE) wheel WHEEL_ARCH=aarch64
	VIDTENSOR_TEST_CLIPS= tools/test-arm-wheel -q -m 'not slow and not costly and not forks' -k 'not cuda and not simd_level' \
		$(patsubst %,tests/test_%.py,files pixels)

check-frameworks: build
	tools/frameworks-python -m pytest -q --confcutdir tests/frameworks tests/frameworks/test_*.py

check-ffmpeg: build $(VENV)/has-test
	@tools/install-system cuda
	for version in $(FFMPEG_VERSIONS); do tools/test-variant ffmpeg-$$version $(PYTEST_FLAGS) -m 'not slow and not plain_build' || exit; done

# The wheel is built on the newest Python, and its tests run it on the oldest.
check-wheel: export WHEEL_PYTHON ?= newest
check-wheel: wheel lib $(VENV)/has-test
	@tools/install-system cuda
	tools/test-variant wheel $(PYTEST_FLAGS) -m 'not slow'

# A short run from a fixed seed, on a corpus that starts with only the project's clips.
check-fuzz:
	rm -rf build/corpus-check
	$(MAKE) fuzz CORPUS=build/corpus-check FUZZ_FLAGS='-seed=1 -runs=3000'

check-all: test lint docs check-sanitize check-fuzz check-slow check-frameworks check-arm check-ffmpeg check-wheel
	$(TIMEOUT) $(MAKE) -s $(JOBS) check-threads

build/fuzz_%: tests/fuzz/%.c $(CORE) $(HEADERS) | build
	@tools/install-system clang
	@mkdir -p build
	clang $(C_FLAGS) $(SANITIZE) -fsanitize=fuzzer $(FFMPEG_CFLAGS) $(filter %.c,$^) $(FFMPEG_LIBS) -lm -ldl -o $@

fuzz: fuzz-read fuzz-index

fuzz-%: build/fuzz_%
	$(BIN)/python tests/fuzz/seed.py $* $(CORPUS)/$*
	$< $(CORPUS)/$* $(FUZZ_FLAGS) -max_len=24000 -timeout=30 -rss_limit_mb=4096 -artifact_prefix=build/

# ---- For other machines ----

wheel: $(VENV)/has-build $(VENV)/has-wheel $(filter $(FETCHED_NVCC),$(NVCC))
	tools/build-wheel

gpu-bundle: | $(BIN)/pip
	tools/gpu-bundle

# ---- Benchmarks ----

build/%.so: benchmarks/%.c | build
	@mkdir -p build
	$(CC) $(C_FLAGS) -shared -fPIC $(FFMPEG_CFLAGS) $< $(FFMPEG_LIBS) -o $@

# A peer that will not install here is reported by the benchmark itself.
$(VENV)/has-bench: tools/requirements/bench.txt | $(BIN)/pip
	-xargs -n 1 $(BIN)/pip install -q --only-binary :all: < $<
	@touch $@

bench: build $(VENV)/has-test $(VENV)/has-bench build/floor.so build/swscale.so
	$(BIN)/python benchmarks/run.py $(if $(CLIPS),--clips "$(CLIPS)") $(BENCH_FLAGS)

build/bench_kernels: $(call objects,benchmarks/kernels.c $(CONVERTER))
	$(CC) -pthread $^ -lm -o $@

bench-kernels: lib
	@$(MAKE) -s build/bench_kernels
	@build/bench_kernels

clean:
	rm -rf build dist vidtensor/*.so *.egg-info $(VENV)/has-vidtensor
