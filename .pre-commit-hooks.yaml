- id: kernelsight
  name: kernelsight
  description: Compiles the GPU kernels of the changed files, and fails on an error or a warning.
  entry: kernelsight check --quiet --no-fixes --force-exclude
  language: python
  additional_dependencies: [".[cu13]"]
  files: \.(py|ipynb|cu|cuh|cc|cpp|cxx|h|hh|hpp|hxx|inl)$
  require_serial: true
