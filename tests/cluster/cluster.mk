.PHONY: cluster-tools cluster

cluster-tools:
	@sh tests/cluster/install-tools.sh .tools

# make passes SIGTERM on to its child, hence `exec`. It does not pass on SIGINT, but it then deletes the
# unfinished target, and the cluster stops when that file goes.
CLUSTER_MARKER := .cluster/running-$(shell echo $$PPID)

cluster: $(CLUSTER_MARKER)

$(CLUSTER_MARKER): install cluster-tools
	@mkdir -p $(@D) && touch $@ && exec .venv/bin/python -m tests.cluster $@
