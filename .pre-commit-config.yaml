# Run `pre-commit install` once. The hooks use the active environment's tools, from the `dev` extra.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --fix --force-exclude
        language: unsupported
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: unsupported
        types: [python]
      - id: lint-imports
        name: imports point down the layers
        entry: lint-imports
        language: unsupported
        files: ^src/
        pass_filenames: false
      - id: mypy
        name: mypy
        entry: mypy
        language: unsupported
        files: ^src/
        pass_filenames: false
