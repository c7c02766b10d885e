require_relative "guest"
require_relative "package"

module Coracle
  # Makes a machine part of the cluster. Running it again installs the newest package, and is otherwise harmless.
  class Provisioner < Vagrant.plugin("2", :provisioner)
    def provision
      guest = Guest.new(@machine)
      package = package_for(guest)
      guest.with(package, script("install.sh")) do
        guest.run("bash", "install.sh", File.basename(package))
        @machine.name.to_s == SERVER ? start_cluster(guest) : join_cluster(guest)
      end
      # Only now, so that their pods spread over all the nodes.
      run_examples if @machine.name.to_s == settings.addresses.keys.last
    end

    private

    def package_for(guest)
      package = Package.new(settings.root, guest.ask("dpkg", "--print-architecture"))
      package.build_on(sibling(BUILDER)) unless package.path || package.build_here(@machine.ui)
      package.path
    end

    def start_cluster(guest)
      guest.run("coracle", "init", *(["--node-lost-after", settings.node_lost_after] if settings.node_lost_after))
      File.write(kubeconfig, "#{guest.ask("coracle", "kubeconfig")}\n", perm: 0o600)
    end

    def join_cluster(guest)
      token = server.ask("coracle", "token", "create", "--ttl", "15m", "--description", "for #{@machine.name}")
      guest.write_secret("token", token)
      guest.run("coracle", "join", settings.addresses[SERVER], "--token-file", "token")
    end

    def run_examples
      images = [settings.images].compact.map { |path| File.expand_path(path, settings.root) }
      images.each { |path| raise Error, "CORACLE_IMAGES names #{path}, which is not a file." unless File.file?(path) }
      server.with(File.join(settings.root, "examples"), script("examples.sh"), *images) do
        server.run("bash", "examples.sh", *images.map { |path| File.basename(path) })
      end
      @machine.ui.success(<<~END)
        The cluster is up. Try:
          kubectl --kubeconfig kubeconfig get pods -o wide
          vagrant ssh -c 'sudo coracle kubectl get pods -o wide'   # if you have no kubectl
          curl http://#{settings.addresses[SERVER]}:30080
          vagrant halt -f #{@machine.name}
      END
    end

    def server
      machine = sibling(SERVER)
      raise Error, "#{@machine.name} needs #{SERVER}, which is not running. Run `vagrant up --provision`." unless machine.state.id == :running

      Guest.new(machine)
    end

    def sibling(name)
      @machine.env.machine(name.to_sym, @machine.provider_name)
    end

    def script(name)
      File.join(__dir__, name)
    end

    def kubeconfig
      File.join(settings.root, "kubeconfig")
    end

    def settings
      config.settings
    end
  end
end
