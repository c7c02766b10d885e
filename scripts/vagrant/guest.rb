require "shellwords"

module Coracle
  # Files and commands on one machine, over Vagrant's SSH connection.
  class Guest
    FOLDER = "/var/tmp/coracle".freeze

    def initialize(machine)
      @machine = machine
      @ssh = machine.communicate
    end

    # Runs the block with these files and folders in FOLDER, where commands start.
    def with(*paths)
      @ssh.sudo("rm -rf #{FOLDER}")
      @ssh.execute("mkdir #{FOLDER}")
      paths.each { |path| @ssh.upload(path, File.directory?(path) ? FOLDER : "#{FOLDER}/#{File.basename(path)}") }
      # A checkout on Windows may have CRLF line ends.
      @ssh.execute("grep -rlIZ $'\\r$' #{FOLDER} | xargs -0r sed -i 's/\\r$//'")
      yield
      @ssh.sudo("rm -rf #{FOLDER}")
    end

    # Runs a command as root, and shows its output.
    def run(*words)
      unshown = +""
      sudo("cd #{FOLDER} && #{words.shelljoin}") do |_, text|
        lines, _, unshown = (unshown + text).rpartition("\n")
        show(lines)
      end
    ensure
      show(unshown)
    end

    # Runs a command as root, and returns its output.
    def ask(*words)
      answer = +""
      sudo(words.shelljoin) { |stream, text| stream == :stdout ? answer << text : show(text) }
      answer.strip
    end

    # The command travels on the shell's standard input, and echo is built in, so no process list shows the text.
    def write_secret(name, text)
      sudo("umask 077 && echo #{text.shellescape} >#{FOLDER}/#{name}")
    end

    def download(name, to)
      @ssh.download("#{FOLDER}/#{name}", to)
    end

    private

    def sudo(command, &output)
      return if @ssh.sudo(command, error_check: false, &output).zero?

      raise Error, "Setting up #{@machine.name} failed, for the reason above. Mend that, then run `vagrant up --provision`."
    end

    def show(text)
      @machine.ui.detail(text.chomp) unless text.strip.empty?
    end
  end
end
