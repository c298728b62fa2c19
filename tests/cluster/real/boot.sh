# Runs inside a guest, never on the host. The kernel passes `node` on from its command line.
export PATH=/usr/local/bin:/usr/sbin:/usr/bin
mount -t proc proc /proc
grep -q "User Mode Linux" /proc/cpuinfo || exit 1

mount -o remount,rw /
mount -t sysfs sysfs /sys
grep -q ' /dev ' /proc/mounts || mount -t devtmpfs dev /dev
mkdir -p /dev/pts /dev/shm
ln -sf /proc/self/fd /dev/fd
mount -t devpts devpts /dev/pts
mount -t tmpfs tmpfs /dev/shm
mount -t tmpfs tmpfs /run
mount -t cgroup2 none /sys/fs/cgroup
# Apart from the images, which the kubelet would otherwise delete under disk pressure.
mount /dev/ubdb /var/lib/kubelet
mount --make-rshared /

hostname "node-$node"
echo "127.0.0.1 localhost node-$node" > /etc/hosts
: > /etc/resolv.conf
printf '%032d\n' $((node + 1)) > /etc/machine-id
ip -batch - << END
link set lo up
address add 10.200.0.1$node/24 dev vec0
link set vec0 up
address add 10.201.0.1$node/24 dev vec1
link set vec1 up
route add default via 10.200.0.1
END
for other in {0..9}; do
    ((other == node)) || echo "route add 10.244.$other.0/24 via 10.200.0.1$other"
done | ip -batch -

# The kubelet does not start without a clock speed.
sed '/^model name/a cpu MHz\t\t: 2000.000' /proc/cpuinfo > /run/cpuinfo
mount --bind /run/cpuinfo /proc/cpuinfo
# A guest has one CPU. The kubelet counts these folders, and programs read `online`.
mkdir -p /run/cpu/cpu{0..63}/topology
for cpu in {0..63}; do
    echo $cpu > /run/cpu/cpu$cpu/topology/core_id
    echo 0 > /run/cpu/cpu$cpu/topology/physical_package_id
done
for list in online possible present; do echo 0 > /run/cpu/$list; done
mount --bind /run/cpu /sys/devices/system/cpu
# So that the job templates fit unchanged, it also claims 256 GiB. kubelet.yaml knows how much of that is real.
sed '/^MemTotal/c MemTotal: 268435456 kB' /proc/meminfo > /run/meminfo
mount --bind /run/meminfo /proc/meminfo

modprobe -a overlay veth bridge br_netfilter nf_conntrack iptable_{nat,filter,mangle,raw} nfsv3 nfsv4
sysctl -q net.ipv4.ip_forward=1 net.bridge.bridge-nf-call-iptables=1
# The network driver never recovers from a failed allocation, which the usual 6 MB allow under memory pressure.
sysctl -q vm.min_free_kbytes=65536
# Pods remember the bridge's address, which would otherwise change with its ports.
ip link add cni0 address "02:00:0a:f4:0$node:01" type bridge
mkdir -p /etc/cni/net.d /var/lib/cni
# A power cut would leave empty files there, and containerd could then never stop their pods.
mount -t tmpfs tmpfs /var/lib/cni
cat > /etc/cni/net.d/10-pods.conflist << END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0", "isGateway": true,
 "hairpinMode": true, "ipam": {"type": "host-local", "subnet": "10.244.$node.0/24", "routes": [{"dst": "0.0.0.0/0"}],
 "dataDir": "/run/cni"}}]}
END

keep() {
    while true; do
        "$@" &>> "/var/log/$1.log"
        echo "$1 exited with $?:"
        tail -n 5 "/var/log/$1.log"
        sleep 1
    done &
}

keep containerd --config /host/containerd.toml
until ctr version &> /dev/null; do sleep 0.3; done
# After a reboot they are there already.
cmp -s /host/images.id /etc/images.id || {
    ctr -n k8s.io images import /host/images.tar && cp /host/images.id /etc/images.id && sync
} || exit 1
# The test's way in, on a second cable that is never pulled.
busybox nc -ll -p 23 -e /bin/bash &
if [ -e /host/kubeconfig ]; then
    keep kubelet --config /host/kubelet.yaml --kubeconfig /host/kubeconfig --node-ip "10.200.0.1$node" \
        --experimental-allocatable-ignore-eviction
    keep kube-proxy --kubeconfig /host/kubeconfig --proxy-mode iptables --cluster-cidr 10.244.0.0/16
fi
wait
