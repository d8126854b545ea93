site_name: confrun
theme:
  name: readthedocs
  highlightjs: false # it would come from the network
extra_css: [site.css]
hooks: [docs/hooks.py]
exclude_docs: |
  *.py
  __pycache__/
validation: {omitted_files: warn, unrecognized_links: warn, anchors: warn}
markdown_extensions: [toc: {permalink: true}]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warnings: false} # one description may serve several parameters
            docstring_section_style: list
            show_root_heading: true
            show_source: false
            show_bases: false
            separate_signature: true
            merge_init_into_class: true
            members_order: source
            filters: ["!^_"]
nav:
  - Start: index.md
  - Guides:
      - patients.md
      - brain-age.md
      - connectivity.md
      - audit.md
      - remedies.md
      - python.md
      - glossary.md
  - Methods:
      - tables.md
      - features.md
      - cohorts.md
      - models.md
      - designs.md
      - tests.md
      - report.md
  - Reference:
      - commands.md
      - study-file.md
      - api.md
      - outputs.md
      - report-tables.md
      - clusters.md
      - changelog.md
  - The two papers:
      - hcp.md
      - cat12.md
      - differences.md
  - The project:
      - validity.md
      - validity-tables.md
      - benchmarks.md
      - simulation.md
      - architecture.md
