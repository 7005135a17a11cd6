- id: okf-validate
  name: Validate okf memories
  description: Check what is staged in every .memory/ for format errors, conflict markers and secrets.
  entry: okf validate --staged
  language: python
  files: (^|/)\.memory/
  pass_filenames: false
- id: okf-drift
  name: Check okf memories against the code
  description: Fail if this commit breaks a memory's check, or changes the code that a memory is about.
  entry: okf drift --check --pre-commit
  language: python
  additional_dependencies: [ast-grep-py>=0.51]
  always_run: true
  # The files only show whether pre-commit was given --all-files. The vault may be a submodule, which is no file.
  files: (^|/)\.memory(/|$)
  types: []
  require_serial: true
