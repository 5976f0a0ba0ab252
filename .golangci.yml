version: "2"

run:
  build-tags: [autobahn, e2e, kube, pgbouncer, proxies, sdk]

linters:
  default: standard
  enable:
    - asasalint
    - bidichk
    - bodyclose
    - copyloopvar
    - durationcheck
    - errname
    - errorlint
    - exptostd
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - makezero
    - mirror
    - modernize
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - reassign
    - revive
    - rowserrcheck
    - sloglint
    - unconvert
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        # Nothing useful can be done when a terminal or a log is gone.
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    gocritic:
      disabled-checks: [ifElseChain]
    modernize:
      # Kubernetes API types are tagged by Kubernetes' conventions.
      disable: [omitzero]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: context-keys-type
        - name: dot-imports
        - name: error-return
        - name: errorf
        - name: exported
        - name: increment-decrement
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: time-naming
        - name: unexported-return
        - name: var-declaration
    usetesting:
      context-background: false # clean-ups run after t.Context has ended
  exclusions:
    generated: strict
    rules:
      # Where a failed close can lose data, as for a written file, check it all the same.
      - linters: [errcheck]
        text: 'Error return value of `.*Close(Now)?` is not checked'

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/holdfast-im/holdfast]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
