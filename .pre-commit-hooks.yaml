- id: okf-validate
  name: Validate okf memories
  description: Check .memory/ for format errors, conflict markers and secrets.
  entry: okf validate
  language: python
  files: (^|/)\.memory/
  pass_filenames: false
