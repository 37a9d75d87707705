BUILD ?= build
COMPILE = cmake --build $(BUILD) --parallel $(shell nproc)

.PHONY: build setup demo test conformance ops-page bundle lint clean

build: setup
	cmake -S . -B $(BUILD) $(if $(wildcard $(BUILD)/CMakeCache.txt),,-G Ninja) $(CMAKE_FLAGS)
	$(COMPILE) --target opdiff

setup:
	@.ci/install-packages

# Exit code 1 means "diverged", which is what this sample is for.
demo: build
	$(BUILD)/opdiff run samples/rms_norm/model.onnx --inputs samples/rms_norm/inputs.npz \
	  --precision fp16; test $$? -eq 1

test: build
	@.ci/install-packages gdb chromium chromium-driver python3-pytest python3-selenium \
	  python3-jsonschema python3-markdown-it python3-numpy python3-h5py
	$(COMPILE)
	ctest --test-dir $(BUILD) --parallel 2 --output-on-failure --no-tests=error

conformance: build
	test/conformance/check $(BUILD)

ops-page: build
	$(COMPILE) --target opdiff_tests
	OPDIFF_WRITE_OPS_PAGE=1 $(BUILD)/opdiff_tests -tc='the page of ops*'

bundle: build
	.ci/install-packages xz-utils
	$(COMPILE)
	gpu/bundle/make-bundle $(BUILD)

lint: build
	.ci/lint $(BUILD)

clean:
	rm -rf $(BUILD)
