# `vagrant up` gives a cluster with the examples running, and a kubeconfig beside this file. See docs/vagrant.md.
Vagrant.require_version ">= 2.2.0"
require_relative "scripts/vagrant/plugin"

# A worker needs the server, and libvirt would start them all at once.
ENV["VAGRANT_NO_PARALLEL"] = "yes"

# Change these here, or in the environment: CORACLE_NODES=3 vagrant up
settings = Coracle::Settings.load(
  __dir__,
  nodes: 2,              # workers, beside the server
  memory: 512,           # MB for each machine
  cpus: 1,
  network: "192.168.60", # the server is .10, node1 is .11, and so on
  box: "",               # a Debian or Ubuntu box, instead of those below
  node_lost_after: "",   # such as 15s, for a laptop that starves its machines
  images: "",            # an image archive to import, where no registry can be reached
)

shape = lambda do |machine, memory, cpus|
  { virtualbox: "bento/debian-12", libvirt: "debian/bookworm64" }.each do |name, box|
    machine.vm.provider(name) do |provider, override|
      override.vm.box = settings.box || box
      provider.memory = memory
      provider.cpus = cpus
      provider.linked_clone = true if name == :virtualbox
    end
  end
end

Vagrant.configure("2") do |config|
  # Files travel over SSH, which needs no guest additions, NFS or rsync.
  config.vm.synced_folder ".", "/vagrant", disabled: true
  config.vm.box_check_update = false
  # A drain may take two minutes.
  config.vm.graceful_halt_timeout = 150

  settings.addresses.each do |name, address|
    config.vm.define(name, primary: name == Coracle::SERVER) do |machine|
      shape.call(machine, settings.memory, settings.cpus)
      machine.vm.hostname = name
      machine.vm.network "private_network", ip: address
      machine.vm.provision("coracle") { |provisioner| provisioner.settings = settings }
    end
  end

  # Lives only while it builds the package, and only if dist/ has none.
  config.vm.define(Coracle::BUILDER, autostart: false) { |machine| shape.call(machine, 3072, 2) }
end
