# The servers come from conda-forge, into .venv.
SERVERS := $(CURDIR)/.venv/servers
WITH_STACK := PATH="$(SERVERS)/bin:$$PATH:/usr/sbin:/sbin" PYTHONPATH=cluster
# Private network, mounts and processes: the tests reach nothing, and nothing outlives them.
ISOLATED := unshare --net --mount --pid --fork --mount-proc --kill-child

.PHONY: servers cluster test-cluster

servers: $(SERVERS)/installed

$(SERVERS)/installed: | install
	@command -v micromamba >/dev/null || { \
	  echo "SeaweedFS and PostgreSQL are installed with micromamba; put it on your PATH."; exit 1; }
	micromamba create --yes --quiet --prefix "$(SERVERS)" --channel conda-forge \
	  seaweedfs=4.18 postgresql=18
	$(BIN)/pip install --quiet 'psycopg[binary]>=3.3,<4'
	touch "$@"

cluster: servers
	@$(WITH_STACK) exec $(BIN)/python -m stack twostream-work/cluster

test-cluster: servers
	@$(WITH_STACK) $(ISOLATED) ip link set lo up || { \
	  echo "These tests make network namespaces: run them as root, on Linux with iproute2."; exit 1; }
	$(WITH_STACK) TWOSTREAM_TESTS_ISOLATED=1 $(ISOLATED) sh -c \
	  'ip link set lo up && $(BIN)/pytest -m cluster --durations=5 $(PYTEST); exit $$?'
