#!/bin/sh
# Usage: build.sh FOLDER disk|images
# Makes the guests' kernel and disk, or the images of this checkout as an OCI layout. No container runtime runs here.
set -eu

[ "$(id -u)" = 0 ] || { echo "The real cluster needs root." >&2; exit 1; }
mkdir -p "$1"
folder=$(realpath "$1")
released=f88eda2

need() {
    command -v "$1" > /dev/null && return
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$2" > /dev/null
}

disk() {
    need mmdebstrap mmdebstrap
    need mke2fs e2fsprogs
    need ip iproute2
    need patchelf patchelf
    root=$folder/root
    rm -rf "$root" "$folder/disk.img" "$folder/unpacked.json"
    # Debian 13's kernel starts processes sooner than Debian 12's, and needs its own C library. Later ones have no NAT.
    sh tests/unpack-debian.sh --suite trixie "$folder/uml" user-mode-linux libc6
    libraries=$folder/uml/usr/lib/x86_64-linux-gnu
    patchelf --set-interpreter "$libraries/ld-linux-x86-64.so.2" --set-rpath "$libraries" "$folder/uml/usr/bin/linux.uml"
    conda=$(command -v micromamba || command -v mamba || command -v conda)
    [ -x "$folder/dns/bin/coredns" ] ||
        "$conda" create --yes --quiet --prefix "$folder/dns" --override-channels --channel conda-forge coredns
    # mmdebstrap starts none of the services that it installs.
    mmdebstrap --quiet --variant=apt --include=containerd,runc,containernetworking-plugins,iptables,conntrack \
        --include=iproute2,kmod,procps,mount,netbase,tini,busybox-static \
        --include=nfs-common,nfs-ganesha,nfs-ganesha-vfs,rpcbind bookworm "$root"
    mkdir -p "$root/usr/lib/modules" "$root/host" "$root/var/lib/kubelet" "$root/volumes"
    ln -sf /proc/self/mounts "$root/etc/mtab"
    cp -a "$folder"/uml/usr/lib/uml/modules/* "$root/usr/lib/modules"
    chroot "$root" depmod "$(ls "$root/usr/lib/modules")"
    cp .tools/cluster/bin/kubelet .tools/cluster/bin/kube-proxy "$root/usr/local/bin"
    # This kernel has no NAT in nftables.
    for name in iptables ip6tables; do
        chroot "$root" update-alternatives --quiet --set $name /usr/sbin/$name-legacy
    done
    printf '#!/bin/sh\n/bin/mount -t hostfs -o ro none /host && exec /usr/bin/tini -- /bin/bash /host/boot.sh\n' > "$root/init"
    chmod +x "$root/init"
    mke2fs -q -t ext4 -d "$root" "$folder/disk.new" 16G
    mv "$folder/disk.new" "$folder/disk.img"
}

# Has no Python. It is also each pod's first process, which must reap orphans and obey SIGTERM.
small_image() {
    container=$($engine from scratch)
    files=$($engine mount "$container")
    mkdir "$files/bin"
    cp "$folder/root/bin/busybox" "$folder/root/usr/bin/tini-static" "$files/bin"
    chroot "$files" /bin/busybox --install -s /bin
    $engine config --env PATH=/bin --cmd 'tini-static -- sleep infinity' "$container"
    $engine commit --quiet --rm "$container" localhost/busybox:1
}

released_operator() {
    rm -rf "$folder/released"
    mkdir "$folder/released"
    git archive $released | tar -x -C "$folder/released"
    make -C "$folder/released" images IMAGES=operator REGISTRY=localhost/released "$@"
}

images() {
    need buildah buildah
    engine="buildah --root $folder/buildah --runroot $folder/buildah-run"
    export BUILDAH_ISOLATION=chroot
    has() { $engine images --format '{{.Name}}' | grep -qx "$1"; }
    set -- ENGINE="$engine" BASE=localhost/base BUILD_FLAGS=--pull-never
    has localhost/base || images/base.sh $engine
    has localhost/busybox || small_image
    has localhost/released/paddlecrew-operator || released_operator "$@"
    make images IMAGES="operator trainer" REGISTRY=localhost "$@"
    version=$(sed -n 's/^version = "\(.*\)"/\1/p' pyproject.toml)
    $engine rmi --prune
    mkdir -p "$folder/images"
    rm -f "$folder/images/index.json"
    for name in $($engine images --format '{{.Name}}:{{.Tag}}' | grep -e /released/ -e /busybox -e "/paddlecrew-.*:$version"); do
        # Uncompressed, a layer keeps its digest, and is written and unpacked only once.
        $engine push --quiet --disable-compression "$name" "oci:$folder/images:$name"
    done
}

echo "Building the real cluster's $2; the log is $1/$2.log"
log=$folder/$2.log
exec 3>&2 > "$log" 2>&1
trap '[ $? = 0 ] || tail -n 30 "$log" >&3' EXIT
"$2"
