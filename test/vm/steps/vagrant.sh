# shellcheck shell=bash disable=SC2154
# The Vagrantfile itself, with Debian's Vagrant and libvirt.

laptop() { laptop.sh run "$@" </dev/null; }

laptop_kubectl() { laptop kubectl --kubeconfig kubeconfig "$@"; }

step_vagrant_up() {
  laptop.sh up
  laptop.sh put "$packages/current" .tools/images.tar .tools/bin/kubectl
  laptop 'mv current dist && mv kubectl /usr/local/bin && tar -xf dist/*.tar.gz -C /usr/local --strip-components=1'
  laptop "CORACLE_BOX=emulated CORACLE_IMAGES=images.tar CORACLE_NODE_LOST_AFTER=${lost_after}s vagrant up --no-tty"

  same "the nodes" 'node1 Ready 192.168.60.11 node2 Ready 192.168.60.12 server1 Ready 192.168.60.10' \
    "$(laptop_kubectl get nodes -o wide --no-headers | awk '{ print $1, $2, $6 }' | xargs)"
  same "the numbers of running pods" 8 "$(laptop_kubectl get pods | grep -c '1/1 *Running')"
  expect 'Welcome to nginx' laptop "curl -sS -m 20 $server:30080"
  expect '^web-0, with a volume' laptop_kubectl exec web-1 -c nginx -- curl -sS -m 20 web-0.nginx
}

step_vagrant_chaos() {
  laptop "KUBECONFIG=kubeconfig coracle chaos --kill-command 'vagrant halt -f {}' --start-command 'vagrant up {}' \
    --hosts node2 --kinds kill-node --faults 1 --hold $((2 * lost_after))s --rate 2 --patience 10m" 2>&1 | tee .tools/laptop/chaos
  grep -q 'deployment/frontend is whole again' .tools/laptop/chaos
  # The power was cut: the node had no time to drain.
  same "the numbers of drains" 0 "$(laptop_kubectl get events | grep -c NodeShutdown || true)"
}

step_vagrant_rebuild() {
  laptop 'vagrant destroy -f node2 && vagrant up --no-tty node2' >/dev/null
  expect '^node2 +Ready' laptop_kubectl get nodes
  laptop 'vagrant destroy -f'
  same "the numbers of machines" 0 "$(laptop virsh list --all --name | grep -c . || true)"
}
