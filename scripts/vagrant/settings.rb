require "fileutils"
require "json"

module Coracle
  # The Vagrantfile's settings. Those from the environment are remembered for as long as a machine exists,
  # so that a later `vagrant up node2` or `vagrant destroy` sees the same cluster.
  class Settings
    BYTE = /25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d/
    FORMS = {
      nodes: [/\A[1-9]?\d\z/, "a number from 0 to 99"],
      memory: [/\A[1-9]\d{2,5}\z/, "a number of megabytes, such as 1024"],
      cpus: [/\A[1-9]\d?\z/, "a number from 1 to 99"],
      network: [/\A#{BYTE}\.#{BYTE}\.#{BYTE}\z/, "the first three numbers of an address, such as 192.168.61"],
      node_lost_after: [/\A([1-9]\d*[sm])?\z/, "a time, such as 15s"],
    }.freeze

    def self.load(root, defaults)
      file = File.join(root, ".vagrant", "coracle.json")
      machines = Dir.glob(".vagrant/machines/*/*/id", base: root).map { |id| id.split("/")[2] }
      chosen = machines.any? && File.exist?(file) ? JSON.parse(File.read(file), symbolize_names: true) : {}
      defaults.each_key do |key|
        value = ENV["CORACLE_#{key.upcase}"]
        chosen[key] = value.strip if value
      end
      new(root, defaults.merge(chosen).transform_values(&:to_s), machines).tap do
        FileUtils.mkdir_p(File.dirname(file))
        File.write("#{file}.#{Process.pid}", JSON.generate(chosen))
        File.rename("#{file}.#{Process.pid}", file)
      end
    end

    attr_reader :root

    def initialize(root, values, machines)
      @root, @values, @machines = root, values, machines
      FORMS.each do |key, (form, advice)|
        abort "CORACLE_#{key.upcase} is #{values[key].inspect}; give #{advice}" unless form.match?(values[key])
      end
    end

    # Each machine's address by its name, the server first. A worker that exists is never left out.
    def addresses
      workers = [@values[:nodes].to_i, *@machines.map { |name| name[/\Anode(\d+)\z/, 1].to_i }].max
      (0..workers).map { |n| [n.zero? ? SERVER : "node#{n}", "#{@values[:network]}.#{10 + n}"] }.to_h
    end

    %i[memory cpus].each { |key| define_method(key) { @values[key].to_i } }
    %i[box node_lost_after images].each { |key| define_method(key) { @values[key] unless @values[key].empty? } }
  end
end
