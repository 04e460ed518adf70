# shellcheck shell=bash disable=SC2154 # cluster.sh sources this, and has the variables
# etcd and Kubernetes' own servers, run natively: emulated, they would take minutes to start. Logs go to $cache.
kubernetes=$cache/kubernetes/bin
# The two ends of qemu's user network.
api_address=10.0.2.2 node_address=10.0.2.15

fetch_kubernetes() {
	[[ -x $kubernetes/kubelet ]] && return
	command -v micromamba >/dev/null || { echo "cannot run: install micromamba, to fetch Kubernetes" >&2 && false; }
	micromamba create --yes --quiet --prefix "$cache/kubernetes" --channel conda-forge kubernetes-{server,node,client}=1.34 etcd
}

kubectl() { "$kubernetes/kubectl" --request-timeout=60s "$@"; }

# usage: serve PROGRAM ARGUMENT...
serve() { "$kubernetes/$1" "${@:2}" >"$cache/cluster-$1.log" 2>&1 & }

start_control_plane() {
	local pki=$work/pki phase
	ip link set lo up
	ip address add $api_address/32 dev lo
	# The guest answers only connections that seem to come from its gateway.
	ip route add local $node_address dev lo src $api_address
	# kubeadm insists on a default route.
	ip route add default dev lo

	cat >"$work/kubeadm.yaml" <<-END
		apiVersion: kubeadm.k8s.io/v1beta4
		kind: InitConfiguration
		localAPIEndpoint: {advertiseAddress: $api_address}
		nodeRegistration: {name: node, criSocket: "unix:///run/containerd/containerd.sock"}
		---
		apiVersion: kubeadm.k8s.io/v1beta4
		kind: ClusterConfiguration
		kubernetesVersion: v1.34.0
		certificatesDir: $pki
		encryptionAlgorithm: ECDSA-P256
	END
	for phase in "certs all" "kubeconfig all --kubeconfig-dir=$work"; do
		# shellcheck disable=SC2086 # several words
		"$kubernetes/kubeadm" init phase $phase --config="$work/kubeadm.yaml" >/dev/null
	done
	export KUBECONFIG=$work/super-admin.conf

	serve etcd --data-dir="$work/etcd" --unsafe-no-fsync
	serve kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address=$api_address --watch-cache=false \
		--allow-privileged --authorization-mode=Node,RBAC --service-cluster-ip-range=10.96.0.0/16 \
		--client-ca-file="$pki/ca.crt" --tls-cert-file="$pki/apiserver.crt" --tls-private-key-file="$pki/apiserver.key" \
		--kubelet-client-certificate="$pki/apiserver-kubelet-client.crt" --kubelet-client-key="$pki/apiserver-kubelet-client.key" \
		--kubelet-preferred-address-types=InternalIP --service-account-issuer=test \
		--service-account-key-file="$pki/sa.pub" --service-account-signing-key-file="$pki/sa.key"
	patience=200 eventually is ok kubectl get --raw=/readyz
	# An emulated node on a busy machine can be late with its heartbeat.
	serve kube-controller-manager --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0 --node-monitor-grace-period=10m
	serve kube-scheduler --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0
}
