apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {x509: {clientCAFile: /host/ca.crt}}
tlsCertFile: /host/server.pem
tlsPrivateKeyFile: /host/server.pem
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
resolvConf: ""
clusterDNS: [10.96.0.10]
clusterDomain: cluster.local
# Pods are evicted once 2000Mi of the claimed 256Gi are in use, which leaves 500Mi of the real memory.
evictionHard: {memory.available: 260144Mi, nodefs.available: 10%}
# There is no registry from which an image could come back.
imageGCHighThresholdPercent: 100
# The rest only spares the tests some waiting.
nodeLeaseDurationSeconds: 12
evictionPressureTransitionPeriod: 1s
volumeStatsAggPeriod: 5s
crashLoopBackOff: {maxContainerRestartPeriod: 5s}
featureGates: {KubeletCrashLoopBackOffMax: true}
