#!/bin/bash
# usage: node.sh boot|shell
# The cluster's node. "boot" starts it, and serves a shell on port 7000, in which the functions below can be called.
cd /opt/test || exit
# shellcheck source=tests/system/checks.sh
. checks.sh

consumer() { LD_LIBRARY_PATH=lib ./consumer "$1.bpf.o" /sys/fs/bpf; }
kit() { consumer kit <<<"$1"; }
trainer_pid() { grep -lsx '1234[5]' --null-data /proc/[0-9]*/cmdline | cut -d/ -f3; }
# The pod's other container runs the same program.
bridge_pid() { grep -lsx -e '--mode=rea[l]' --null-data /proc/[0-9]*/cmdline | cut -d/ -f3; }
bridge_link() { readlink "/proc/$(bridge_pid)/root$1"; }
cgroup_id() { stat --format=%i "/sys/fs/cgroup$(sed -n 's/^0:://p' "/proc/$1/cgroup")"; }

# cluster/values.yaml shows this folder to the pod as its PCI bus.
plug_in_gpu() {
	mkdir /run/pci/0000:01:00.0
	echo 0x10de >/run/pci/0000:01:00.0/vendor
	echo 0x030200 >/run/pci/0000:01:00.0/class
}

# usage: mount_driver ROOT LIBRARY_FOLDER SCENARIO. A mount of its own, as a driver container makes it.
mount_driver() {
	mkdir -p "$1" && mount -t tmpfs none "$1"
	install -D /dev/null "$1/dev/nvidiactl"
	install -D simulator.so "$1/$2/library"
	ln -sfn "$1/$2" /run/driver
	scenario "$3"
	mv /run/driver/{library,libnvidia-ml.so.1}
}

scenario() { printf '%s\n' "$@" >/run/driver/draft && mv /run/driver/{draft,scenario}; }

# usage: start_device_plugin DEVICE_ID...
start_device_plugin() { systemd-run --quiet python3 /opt/test/device-plugin.py "$@"; }

if [[ $1 == shell ]]; then
	read -r command
	eval "$command"
	exit
fi

modprobe --all virtio_pci virtio_net overlay veth
./busybox ip link set lo up
./busybox ip link set eth0 up
./busybox ip address add 10.0.2.15/24 dev eth0
./busybox ip route add default via 10.0.2.2
systemd-socket-activate --listen=7000 --accept --inetd /bin/sh -c 'exec /opt/test/node.sh shell 2>&1' 2>/dev/null &

# containerd copies these into each pod.
echo "127.0.0.1 localhost" >/etc/hosts
: >/etc/resolv.conf
install -D -t /etc/cni/net.d network.conflist
containerd --config containerd.toml &
eventually test -S /run/containerd/containerd.sock
for image in *.oci.tar; do
	ctr --namespace k8s.io images import "$image"
done
exec kubelet --config=kubelet.yaml --kubeconfig=kubelet.conf --hostname-override=node --node-ip=10.0.2.15
