version: "2"

linters:
  default: standard
  enable:
    - copyloopvar
    - errorlint
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - usetesting
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling
    rules:
      # Close on a descriptor that was only read has no error worth handling.
      - linters: [errcheck]
        text: Error return value of `(unix|syscall)\.Close` is not checked
      # Queue pairs, not queries a second.
      - linters: [revive]
        text: QPs should be \w*QPS

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
