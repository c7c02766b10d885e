# What the Vagrantfile adds to Vagrant. Nothing has to be installed for it.
module Coracle
  SERVER = "server1".freeze
  BUILDER = "builder".freeze

  # Vagrant prints these without a backtrace.
  class Error < Vagrant::Errors::VagrantError
    def initialize(text)
      @text = text
      super()
    end

    def error_message
      @text
    end
  end

  class Config < Vagrant.plugin("2", :config)
    attr_accessor :settings
  end

  # Makes `vagrant halt -f` cut the power. vagrant-libvirt would press the power button and wait, and the node would drain.
  class PullThePlug
    def initialize(app, _env)
      @app = app
    end

    def call(env)
      env[:machine].config.vm.graceful_halt_timeout = 0 if env[:force_halt]
      @app.call(env)
    end
  end

  class Plugin < Vagrant.plugin("2")
    name "coracle"
    config(:coracle, :provisioner) { Config }
    provisioner(:coracle) { Provisioner }
    action_hook(:coracle_pull_the_plug, :machine_action_halt) { |hook| hook.prepend(PullThePlug) }
  end
end

require_relative "provisioner"
require_relative "settings"
