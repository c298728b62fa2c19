.PHONY: cluster-tools cluster

cluster-tools:
	@sh tests/cluster/install-tools.sh .tools

# `exec`, so that the SIGTERM which make passes on reaches the cluster and not a shell.
cluster: install cluster-tools
	@exec $(BIN)/python -m tests.cluster .cluster
