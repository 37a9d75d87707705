BUILD ?= build
COMPILE = cmake --build $(BUILD) --parallel $(shell nproc)

.PHONY: build configure setup demo test conformance python wheels sanitize install ops-page bundle lint clean

build: configure
	$(COMPILE) --target opdiff_installed

configure: setup
	cmake -S . -B $(BUILD) $(if $(wildcard $(BUILD)/CMakeCache.txt),,-G Ninja) $(CMAKE_FLAGS)

setup:
	@.ci/install-packages

# Exit code 1 means "diverged", which is what this sample is for. The CUDA module is built only
# where there is a GPU.
demo: configure
	$(COMPILE) --target opdiff
	$(BUILD)/opdiff run samples/rms_norm/model.onnx --inputs samples/rms_norm/inputs.npz \
	  --precision fp16; test $$? -eq 1

test: build
	@.ci/install-packages gdb chromium chromium-driver python3-pytest python3-selenium \
	  python3-jsonschema python3-markdown-it python3-numpy python3-h5py
	$(COMPILE)
	ctest --test-dir $(BUILD) --parallel 2 --output-on-failure --no-tests=error

conformance: build
	test/conformance/check $(BUILD)

python: setup
	.ci/install-packages python3-venv
	python/tests/check $(BUILD)

PYTHONS ?= python3
wheels:
	.ci/install-packages python3-venv
	python/make-wheels dist $(PYTHONS)

# Clang's sanitizers, in folders of their own.
SANITIZED = -S . -G Ninja -DCMAKE_CXX_COMPILER=clang++-19 -DOPDIFF_CUDA=OFF -DOPDIFF_SANITIZE
sanitize:
	.ci/install-packages clang-19 libclang-rt-19-dev llvm-19
	cmake -B build-asan $(SANITIZED)=address,undefined
	cmake --build build-asan --target opdiff_tests --parallel $(shell nproc)
	build-asan/opdiff_tests
	cmake -B build-tsan $(SANITIZED)=thread
	cmake --build build-tsan --target opdiff_thread_tests --parallel $(shell nproc)
	build-tsan/opdiff_thread_tests

install: build
	cmake --install $(BUILD) $(if $(PREFIX),--prefix $(PREFIX))

ops-page: build
	$(COMPILE) --target opdiff_tests
	OPDIFF_WRITE_OPS_PAGE=1 $(BUILD)/opdiff_tests -tc='the page of ops*'

bundle: CMAKE_FLAGS += -DOPDIFF_CUDA_ARCH=all-major
bundle: build
	.ci/install-packages python3-venv xz-utils
	$(COMPILE)
	python/make-wheels $(BUILD)/wheels $(PYTHONS)
	gpu/bundle/make-bundle $(BUILD)

lint: build
	.ci/lint $(BUILD)

clean:
	rm -rf $(BUILD)
