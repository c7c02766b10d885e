require "fileutils"
require "rubygems/package"
require "tmpdir"
require "vagrant/util/platform"
require "vagrant/util/subprocess"
require "vagrant/util/which"
require_relative "guest"

module Coracle
  # The .deb in dist/, and the two ways to build it: with the laptop's Go, or in a short-lived machine.
  class Package
    NOT_SOURCE = %w[bin dist kubeconfig].freeze

    def initialize(root, architecture)
      @root, @architecture = root, architecture
      @dist = File.join(root, "dist")
    end

    # The newest one, or nil.
    def path
      Dir.glob("coracle_*_#{@architecture}.deb", base: @dist).map { |name| File.join(@dist, name) }.max_by { |file| File.mtime(file) }
    end

    # Returns false if the laptop has no Go, or one that fails, as an old one does.
    def build_here(ui)
      return false unless Vagrant::Util::Which.which("go")

      ui.output("dist/ has no package, so Go is building one. It takes a few minutes, once.")
      options = { workdir: @root, notify: %i[stdout stderr] }
      Vagrant::Util::Subprocess.execute("go", "run", "./packaging", *platforms, options) { |_, text| ui.detail(text.chomp) }.exit_code.zero?
    end

    def build_on(machine)
      machine.ui.output("dist/ has no package, so this machine will build one. It takes several minutes, once.")
      machine.action(:up)
      builder = Guest.new(machine)
      Dir.mktmpdir do |folder|
        builder.with(archive_source(File.join(folder, "source.tar")), File.join(__dir__, "build.sh")) do
          builder.run("tar", "-xmf", "source.tar")
          builder.run("bash", "build.sh", *platforms)
          fetch(builder)
        end
      end
    ensure
      machine.action(:destroy, force_confirm_destroy: true)
    end

    private

    # Vagrant would open a session for each of a folder's files, and take minutes over it.
    def archive_source(path)
      names = Dir.glob("**/*", base: @root).reject { |name| NOT_SOURCE.include?(name.split("/").first) }
      File.open(path, "wb") do |file|
        Gem::Package::TarWriter.new(file) do |tar|
          names.select { |name| File.file?(File.join(@root, name)) }.each do |name|
            tar.add_file(name, 0o644) { |entry| IO.copy_stream(File.join(@root, name), entry) }
          end
        end
      end
      path
    end

    # The laptop gets the `coracle` command too, for `coracle chaos` and `coracle kubectl`.
    def platforms
      laptop = %w[windows darwin].find { |name| Vagrant::Util::Platform.public_send("#{name}?") }
      ["linux", *laptop].map { |name| "#{name}/#{@architecture}" }
    end

    # An interrupted download must not be taken for a package.
    def fetch(builder)
      FileUtils.mkdir_p(@dist)
      builder.ask("ls", "#{Guest::FOLDER}/dist").split.each do |name|
        partial = File.join(@dist, "partial")
        builder.download("dist/#{name}", partial)
        File.rename(partial, File.join(@dist, name))
      end
    end
  end
end
