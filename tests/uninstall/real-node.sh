#!/usr/bin/env bash
# A node with a real kubelet and containerd. real_node.rs starts it as process 1 of new namespaces, in a
# folder that has `kubeconfig` and `api.sock`. That socket is the node's only way out.
set -euo pipefail
name=$1 port=$2 image=$3 kubelet=$4
PATH=$PATH:/usr/sbin
[ $$ = 1 ] || { echo "this mounts over system folders, and must have namespaces of its own" >&2; exit 1; }

isolate() {
  for folder in /run /var/lib /var/log; do mount -t tmpfs none "$folder"; done
  # Mounted afresh, each hierarchy begins at our own cgroup.
  findmnt --raw --noheadings --types cgroup,cgroup2 --output TARGET,FSTYPE,OPTIONS >cgroups
  while read -r target type options; do
    umount --lazy "$target"
    mount -t "$type" -o "$options" none "$target"
  done <cgroups
  # The kubelet would write these values to the machine's kernel if it did not find them.
  pretend vm/overcommit_memory 1
  pretend kernel/panic 10
  pretend kernel/panic_on_oops 1
  mount --make-rshared /
}

pretend() {
  echo "$2" >"${1//\//.}"
  mount --bind "${1//\//.}" "/proc/sys/$1"
}

build_image() {
  mkdir -p root/bin
  cp /bin/busybox root/bin/
  for applet in sh sleep ip rm; do ln -s busybox "root/bin/$applet"; done
  tar -C root -cf layer.tar bin
  printf '{"os": "linux", "architecture": "%s", "config": {"Env": ["PATH=/bin"], "Cmd": ["sleep", "3600"]},
    "rootfs": {"type": "layers", "diff_ids": ["sha256:%s"]}}' \
    "$(dpkg --print-architecture)" "$(sha256sum <layer.tar | cut -c-64)" >image.json
  printf '[{"Config": "image.json", "Layers": ["layer.tar"], "RepoTags": ["%s"]}]' "$image" >manifest.json
  tar -cf image.tar manifest.json image.json layer.tar
}

start_containerd() {
  # Without a network's configuration the node is never ready. Pods here use the host's network.
  mkdir cni
  echo '{"cniVersion": "0.4.0", "name": "unused", "plugins": [{"type": "loopback"}]}' >cni/unused.conflist
  cat >containerd.toml <<END
version = 2
[plugins."io.containerd.internal.v1.opt"]
path = "/run/opt"
[plugins."io.containerd.grpc.v1.cri"]
cni.conf_dir = "$PWD/cni"
containerd.snapshotter = "native"
disable_apparmor = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
sandbox_image = "$image"
END
  containerd --config containerd.toml &
  until ctr --namespace k8s.io images import --snapshotter native image.tar; do sleep 0.2; done
}

isolate
ip link set lo up
socat "TCP-LISTEN:$port,bind=127.0.0.1,fork" UNIX-CONNECT:api.sock &
build_image
start_containerd
cat >kubelet.json <<END
{"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", "oomScoreAdj": 0, "resolvConf": "",
 "cgroupsPerQOS": false, "enforceNodeAllocatable": [], "evictionHard": {"memory.available": "1Mi"},
 "failSwapOn": false, "localStorageCapacityIsolation": false, "makeIPTablesUtilChains": false,
 "volumePluginDir": "/run/volume-plugins"}
END
# No interface has this address, so the node reports none and the API server has nothing to dial.
exec "$kubelet" --config kubelet.json --kubeconfig kubeconfig --hostname-override "$name" --node-ip 192.0.2.1
