version: "2"
run:
  timeout: 15m
  allow-serial-runners: true
linters:
  default: standard
  enable: [copyloopvar, depguard, errorlint, misspell, nolintlint, unconvert, usestdlibvars]
  exclusions:
    presets: [std-error-handling]
    rules:
      # Clients still use the deprecated Endpoints kind, so we serve it.
      - {linters: [staticcheck], text: 'SA1019: corev1.Endpoint(s|Subset) '}
  settings:
    depguard:
      # Each folder may import itself, internal/ and the folders that its rule allows.
      rules:
        everything:
          list-mode: lax
          deny:
            - {pkg: k8s.io/kubernetes, desc: not a dependency}
        proto:
          list-mode: lax
          files: ["${base-path}/proto/**"]
          allow: [coracle/proto, coracle/internal]
          deny:
            - {pkg: coracle/, desc: see docs/architecture.md}
        scheduler:
          list-mode: lax
          files: ["${base-path}/scheduler/**"]
          allow: [coracle/scheduler, coracle/internal]
          deny:
            - {pkg: coracle/, desc: see docs/architecture.md}
        dns:
          list-mode: lax
          files: ["${base-path}/dns/**"]
          allow: [coracle/dns, coracle/internal]
          deny:
            - {pkg: coracle/, desc: see docs/architecture.md}
        lab:
          list-mode: lax
          files: ["${base-path}/lab/**"]
          allow: [coracle/lab, coracle/internal]
          deny:
            - {pkg: coracle/, desc: see docs/architecture.md}
        internal:
          list-mode: lax
          files: ["${base-path}/internal/**"]
          allow: [coracle/internal, coracle/proto]
          deny:
            - {pkg: coracle/, desc: see docs/architecture.md}
        controlplane:
          list-mode: lax
          files: ["${base-path}/controlplane/**"]
          allow: [coracle/controlplane, coracle/internal, coracle/proto, coracle/scheduler]
          deny:
            - {pkg: coracle/, desc: see docs/architecture.md}
        agent:
          list-mode: lax
          files: ["${base-path}/agent/**"]
          allow: [coracle/agent, coracle/internal, coracle/proto, coracle/dns]
          deny:
            - {pkg: coracle/, desc: see docs/architecture.md}
        cli:
          list-mode: lax
          files: ["${base-path}/cli/**"]
          allow: [coracle/cli, coracle/internal, coracle/lab]
          deny:
            - {pkg: coracle/, desc: see docs/architecture.md}
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
