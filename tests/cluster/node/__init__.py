"""The process node: one process that stands in for the kubelet, the runtime and kube-proxy of every node."""
