# Every test lab's nodes have this as /etc/coracle/agent.yaml.
