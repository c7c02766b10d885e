# Every test lab's nodes have this as /etc/coracle/agent.yaml.
registries:
  10.77.0.1:5000: {plainHTTP: true}
  10.77.0.1:5001: {plainHTTP: true}
  # A name that exists only through its mirror.
  mirrored.test: {mirrors: ["http://10.77.0.1:5000"]}
