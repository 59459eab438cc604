# Each target sets up what it needs, in a virtual environment.
#
#   make demo         record, replay, fix and verify a support agent
#   make test         the tests; ARGS="-k verify" goes to pytest
#   make test-latest  the same with the newest release of each dependency, installed afresh
#   make test-slow    the tests that `make test` leaves out, or shortens, for their time
#   make test-oldest  the tests, with each dependency at its lower bound; needs Python 3.11 or 3.12
#   make lint         ruff, mypy and import-linter
#   make test-crewai  the tests that need CrewAI, which has an environment of its own
#   make test-agents  record and replay aider, mini-swe-agent and the Claude Agent SDK
#   make test-mysql   the tests of PyMySQL; needs MariaDB's mariadbd and mariadb-install-db
#   make test-services  200 turns of a FastAPI and of a Django service; needs PostgreSQL and Redis
#   make test-races   100 recordings and replays of each race, in about six minutes
#   make test-durability  200 kills, and the long versions of the tests of tampering
#   make test-model   record and replay a real model, which is a download of several GB
#   make test-collector  the shipped configurations in the OpenTelemetry Collector; needs Go
#   make test-fleet   the same with Kafka and two `collect` processes; needs Go, Java and Maven
#   make test-backends   find a run in Jaeger and in Phoenix; needs Go
#   make bench        the benchmarks of docs/performance.md, in about 35 minutes; ARGS=peers runs one
#   make constraints  rewrite constraints/ after a change of dependencies; ARGS=--upgrade moves all
#
#   PYTHON=python3.13   use this interpreter, in an environment of its own
#   MODEL_VENV=PATH     use an environment that already has the `model` dependency group

RECENT := -c 'import sys; sys.exit(sys.version_info < (3, 11))'

ifdef PYTHON
VENV ?= .venv-$(shell $(PYTHON) -c 'import sys; print(sys.implementation.cache_tag)')
else
VENV ?= .venv
PYTHON := $(shell for each in python3 python3.14 python3.13 python3.12 python3.11 python; do \
	$$each $(RECENT) 2>/dev/null && echo $$each && break; done)
endif

ifndef MODEL_VENV
MODEL_VENV := $(VENV)-model
MODEL_READY := $(MODEL_VENV)/.model-ready
endif

BIN := $(VENV)/bin
INSTALL ?= $(BIN)/python -m pip install
COMPONENTS := .components
AGENTS := aider mini-swe-agent claude-agent-sdk

# The versions to install. With no file, each is the newest.
CONSTRAINTS := constraints/main.txt
PINNED = $(foreach file,$(CONSTRAINTS),--constraint $(file) --build-constraint $(file))

# Build constraints need pip 25.3. $(2) is the file of constraints, if any.
define environment
@$(or $(PYTHON),false) $(RECENT) || \
	{ echo "Python 3.11 or later is needed. Name one with PYTHON=." >&2; exit 1; }
test -x $(1)/bin/pip || $(PYTHON) -m venv $(1)
$(1)/bin/python -m pip install --quiet 'pip>=25.3' $(addprefix --constraint ,$(2))
endef

.PHONY: demo test lint test-crewai crewai-environment test-races test-durability test-model
.PHONY: test-mysql test-services test-collector test-fleet test-backends
.PHONY: test-oldest test-latest test-slow test-agents bench bench-gate constraints
.NOTPARALLEL:

demo: $(VENV)/.has-demo
	@$(BIN)/python -B examples/demo.py

# The tests start hundreds of processes, each of which is slow without cached bytecode.
test: export PYTHONDONTWRITEBYTECODE :=
test: $(VENV)/.has-test $(VENV)/peers/.ready
	CONSTRAINTS=$(CONSTRAINTS) $(BIN)/python -m pytest -n auto --maxprocesses 8 --dist worksteal $(ARGS)

test-oldest: $(VENV)-oldest/.oldest-ready
	$(MAKE) test VENV=$(<D)

test-latest:
	rm -rf $(VENV)-latest
	$(MAKE) test VENV=$(VENV)-latest CONSTRAINTS=

# mypy reads the types of the libraries that Playhead integrates with, which the tests bring.
lint: $(VENV)/.has-test $(VENV)/.has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Only the files that hold such tests are named, since others import what this environment lacks.
test-crewai: export PYTHONDONTWRITEBYTECODE :=
test-crewai: crewai-environment
	EXHAUSTIVE=1 $(VENV)-crewai/bin/python -m pytest -m crewai \
		tests/integrations/frameworks/test_crewai*.py tests/integrations/frameworks/test_mcp*.py \
		tests/integrations/frameworks/test_every_framework.py $(ARGS)

crewai-environment:
	@$(MAKE) --silent $(VENV)-crewai/.has-crewai VENV=$(VENV)-crewai \
		CONSTRAINTS=$(if $(CONSTRAINTS),constraints/crewai.txt)

test-agents: export PYTHONDONTWRITEBYTECODE :=
test-agents: $(VENV)/.has-test $(AGENTS:%=$(COMPONENTS)/agents/%/.ready)
	$(BIN)/python -m pytest -m agents tests/agents $(ARGS)

test-slow: export PYTHONDONTWRITEBYTECODE :=
test-slow: $(VENV)/.has-test
	$(BIN)/python -m pytest -n auto -m 'slow and not crewai' -rP $(ARGS)
	EXHAUSTIVE=1 $(BIN)/python -m pytest -n auto -k 'test_the_example' tests/integrations/frameworks $(ARGS)

test-mysql: $(VENV)/.has-test
	$(BIN)/python -m pytest -m mysql tests/integrations/databases $(ARGS)

test-services: export PYTHONDONTWRITEBYTECODE :=
test-services: $(VENV)/.has-test
	EXHAUSTIVE=1 REQUIRE_POSTGRES=1 REQUIRE_REDIS=1 \
		$(BIN)/python -m pytest --timeout 3600 tests/acceptance/services $(ARGS)

test-races: $(VENV)/.has-test
	RACES=100 $(BIN)/python -m pytest -n 2 tests/acceptance/test_races.py $(ARGS)

test-durability: $(VENV)/.has-test
	EXHAUSTIVE=1 $(BIN)/python -m pytest -n 2 -rP tests/acceptance/test_durability.py \
		tests/acceptance/test_tampering.py tests/acceptance/test_hostile_bundles.py $(ARGS)

test-model: $(VENV)/.has-test $(MODEL_READY)
	MODEL_VENV="$(MODEL_VENV)" $(BIN)/python -m pytest -m model -s $(ARGS)

# The peers patch what they find installed, so they are kept away from the tests.
bench: export PYTHONDONTWRITEBYTECODE :=
bench:
	@$(MAKE) --silent $(VENV)-bench/.has-bench VENV=$(VENV)-bench CONSTRAINTS=
	$(VENV)-bench/bin/python -m benchmarks $(ARGS)

bench-gate:
	@$(MAKE) bench ARGS=gate

test-collector: $(COMPONENTS)/otelcol/otelcol
test-fleet: $(COMPONENTS)/otelcol/otelcol $(COMPONENTS)/kafka/.ready
test-backends: $(COMPONENTS)/otelcol/otelcol $(COMPONENTS)/jaeger/jaeger $(COMPONENTS)/phoenix/.ready
test-collector test-fleet test-backends: export PYTHONDONTWRITEBYTECODE :=
test-collector test-fleet test-backends: test-%: $(VENV)/.has-components
	$(BIN)/python -m pytest -m components -s tests/components/test_$*.py $(ARGS)

# One resolution holds for every platform and supported Python. It keeps the versions that it can.
constraints: COMPILE = $(BIN)/uv pip compile pyproject.toml --quiet --system-certs --universal \
	--python-version 3.11 --no-annotate --custom-compile-command 'make constraints' \
	--group installers $(ARGS)
constraints:
	$(call environment,$(VENV))
	$(BIN)/python -m pip install --quiet uv
	$(COMPILE) $(addprefix --group ,test peers lint demo components resolver) -o constraints/main.txt
	$(COMPILE) --group crewai -o constraints/crewai.txt

$(VENV)/.has-%: pyproject.toml $(CONSTRAINTS)
	$(call environment,$(VENV),$(CONSTRAINTS))
	$(INSTALL) --quiet $(PINNED) --editable . --group $*
	@touch $@

$(VENV)/peers/.ready: pyproject.toml $(CONSTRAINTS) | $(VENV)/.has-test
	rm -rf $(@D)
	$(BIN)/python -m pip install --quiet $(PINNED) --no-deps --target $(@D) --group peers
	@touch $@

# The bounds go in last, and over the objections of any test library that asks for something newer.
# Two OpenTelemetry packages are named so that pip takes the releases that fit the SDK.
$(VENV)-oldest/.oldest-ready: pyproject.toml $(CONSTRAINTS)
	$(MAKE) $(@D)/.has-test VENV=$(@D)
	$(@D)/bin/python -c 'import tomllib; project = tomllib.load(open("$<", "rb"))["project"]; \
		[print(each.replace(">=", "==", 1)) for each in project["dependencies"]]' > $(@D)/bounds.txt
	$(@D)/bin/python -m pip install --quiet --no-warn-conflicts --only-binary :all: \
		--requirement $(@D)/bounds.txt opentelemetry-instrumentation opentelemetry-exporter-otlp
	@touch $@

$(COMPONENTS)/agents/%/.ready: tests/agents/%.txt pyproject.toml
	$(call environment,$(@D))
	$(@D)/bin/python -m pip install --quiet --editable . --requirement $<
	@touch $@

$(VENV)-model/.model-ready: pyproject.toml
	$(call environment,$(@D))
	$(@D)/bin/python -m pip install --group model
	@touch $@

$(COMPONENTS)/%: export CGO_ENABLED := 0

$(COMPONENTS)/otelcol/otelcol: collector-config/builder.yaml
	mkdir -p $(COMPONENTS)
	cd $(COMPONENTS) && go run -trimpath go.opentelemetry.io/collector/cmd/builder@v0.165.0 \
		--config "$(CURDIR)/$<"
	@touch $@

$(COMPONENTS)/jaeger/jaeger:
	mkdir -p $(@D)
	cd $(@D) && echo 'module jaeger' > go.mod && \
		go get -tool github.com/jaegertracing/jaeger/cmd/jaeger@v1.75.0 && \
		go build -trimpath -o jaeger github.com/jaegertracing/jaeger/cmd/jaeger

$(COMPONENTS)/kafka/.ready: tests/components/kafka.pom.xml
	rm -rf $(@D)
	mvn --batch-mode --quiet --file $< dependency:copy-dependencies \
		-DoutputDirectory="$(CURDIR)/$(@D)"
	@touch $@

$(COMPONENTS)/phoenix/.ready: tests/components/phoenix.txt
	$(call environment,$(@D))
	$(@D)/bin/python -m pip install --quiet --no-compile --requirement $<
	@touch $@
