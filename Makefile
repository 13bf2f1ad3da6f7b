# Needs Rust, a C++ compiler and Python 3.11 or later. Everything else goes into .venv and target.

VENV := $(CURDIR)/.venv
# The build takes libtorch from the first Python on PATH.
export PATH := $(VENV)/bin:$(PATH)
export VIRTUAL_ENV := $(VENV)
UV := $(VENV)/bin/uv
CCTOP := $(CURDIR)/target/release/cctop

.PHONY: build build-tests demo reference servers test gpu-rehearsal lint wheel install-check container-check

build: $(VENV)/.build
	cargo build --release --locked

demo: build
	mkdir -p demo/out
	$(CCTOP) sample-pairs demo/tickets.csv --label-column label -n 300 -o demo/out/pairs.csv --force
	$(CCTOP) train demo/tickets.csv --pairs demo/out/pairs.csv -o demo/out/model --force
	$(CCTOP) topics list demo/out/model

reference: build
	$(CCTOP) reference >docs/reference/cli.md

# MinIO, etcd, Kubernetes and Ollama, without which their tests are skipped. Needs micromamba.
servers: .servers/bin/ollama

.servers/bin/ollama:
	micromamba create --quiet --yes --prefix $(CURDIR)/.servers --channel conda-forge \
		minio-server etcd kubernetes-server kubernetes-client grpcurl 'ollama=*=cpu*'

# The binaries too, and the Python package in .venv. The tests' libraries turn more features on, so after
# `build` much would be compiled twice.
build-tests: $(VENV)/.dev
	cargo build --release --locked --all-targets
	ln -sf ../../target/release/libcctop_native.so python/cctop/_native.abi3.so
	ln -sf $(CCTOP) $(CCTOP)-worker $(VENV)/bin
	echo $(CURDIR)/python >$$(python -c 'import site; print(site.getsitepackages()[0])')/cctop.pth

# One process more than a small machine has cores, since many tests wait for a server or a timeout.
test: build-tests
	rm -rf target/test-cache
	CCTOP_CACHE=$(CURDIR)/target/test-cache cargo test --release --locked
	$(VENV)/bin/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder --durations 15

# Runs the CUDA path's host code on a null GPU. No kernel runs.
gpu-rehearsal: build-tests
	$(VENV)/bin/pytest --numprocesses 2 tests/gpu_rehearsal.py

# The quickest come first.
lint: $(VENV)/.dev
	cargo fmt --all --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	cargo clippy --release --locked --all-targets -- -D warnings

# auditwheel gives each wheel the oldest manylinux tag that is true of it. torch brings the libraries that it leaves out.
wheel: $(VENV)/.dev
	rm -rf dist build python/build
	$(UV) build --wheel --no-build-isolation --out-dir build/wheels python
	$(UV) build --wheel --no-build-isolation --out-dir build/wheels .
	for wheel in build/wheels/*.whl; do \
		auditwheel repair --wheel-dir dist --exclude 'libtorch*' --exclude 'libc10*' --exclude 'libcu*' --exclude 'libgomp*' $$wheel || exit; \
	done

# Installs the wheels, and then the last commit from its git URL, as a user would. Too slow for CI.
install-check: wheel
	tests/install_check.sh dist/cctop-*.whl dist/cctop_client-*.whl "git+file://$(CURDIR)"

# Builds the image and trains in it. Needs root, podman and mmdebstrap. Too slow for CI.
container-check:
	tests/container_check.sh

$(UV):
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet uv

$(VENV)/.build $(VENV)/.dev: $(VENV)/.%: pyproject.toml | $(UV)
	$(UV) pip install --quiet --group $*
	touch $@
