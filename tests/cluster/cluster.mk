.PHONY: cluster-tools cluster

cluster-tools:
	@sh tests/cluster/install-tools.sh .tools

# make passes SIGTERM on to its child, hence `exec`. It does not pass on SIGINT, but it then deletes the
# unfinished target, and the cluster stops when that file goes.
CLUSTER_MARKER := .cluster/running-$(shell echo $$PPID)

cluster: $(CLUSTER_MARKER)

$(CLUSTER_MARKER): install cluster-tools
	@mkdir -p $(@D) && touch $@ && exec .venv/bin/python -m tests.cluster $@

.PHONY: real-images real-cluster test-real

.tools/real/disk.img: tests/cluster/real/build.sh | cluster-tools
	@MAKEFLAGS= sh tests/cluster/real/build.sh .tools/real disk

real-images: .tools/real/disk.img
	@MAKEFLAGS= sh tests/cluster/real/build.sh .tools/real images

real-cluster: install real-images
	@exec .venv/bin/python -m tests.cluster.real .cluster/real

TESTS ?= tests/e2e

# Each of two processes has a cluster, and so namespaces, of its own.
test-real: install real-images recordings titles fashion-mnist promtool .tools/paddlenlp-wheels
	MAKEFLAGS= PADDLECREW_TEST_REAL_NODES=1 exec pytest --tx '2*popen//python=tests/cluster/real/enter.sh python' \
		--dist worksteal --durations 20 $(TESTS)
