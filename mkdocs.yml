site_name: sktime-coherent
use_directory_urls: false # so that site/ can be read without a server
exclude_docs: |
  *.py
  templates/

theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 3

nav:
  - index.md
  - Jobs:
      - retail.md
      - recipes.md
      - plans.md
      - upper-model.md
      - temporal.md
      - newsvendor.md
      - planner.md
  - Tools:
      - input.md
      - evaluation.md
      - plots.md
      - distributed.md
  - Measurements:
      - benchmarks-retail.md
      - benchmarks-temporal.md
      - benchmarks-newsvendor.md
      - speed.md
  - Reference:
      - api.md
      - limits.md
      - architecture.md

validation:
  nav:
    omitted_files: warn
  links:
    anchors: warn

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      custom_templates: docs/templates
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            # One entry may describe several parameters, or those of another function.
            docstring_options: { warn_unknown_params: false }
            filters: ["!^_", "!^get_test_params$"]
            heading_level: 3
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
