site_name: keras_caption
site_description: Image captioning on Keras 3
use_directory_urls: false  # So that site/index.html works without a server.
theme:
  name: readthedocs
  highlightjs: false  # Pygments colours the code, so the pages need no network.
  navigation_depth: 3

nav:
  - index.md
  - tutorial.md
  - papers.md
  - Guides:
      - data.md
      - features.md
      - training.md
      - keras.md
      - fine-tuning.md
      - captioning.md
      - names.md
      - photo-libraries.md
      - matching.md
      - serving.md
      - evaluation.md
      - reports.md
      - export.md
  - Background:
      - models.md
      - starter.md
      - results.md
      - speed.md
      - architecture.md
  - reference.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
  - toc: {permalink: "#"}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [tools/docstrings.py]
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
