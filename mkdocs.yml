# `make docs` builds the site from this, with Zensical.
site_name: rlathlon
docs_dir: .links/manual
use_directory_urls: false
extra_css: [docs/site.css]

theme:
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]

markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.links]
          options:
            docstring_style: sphinx
            docstring_section_style: list
            docstring_options: {warnings: false}  # a class's arguments include those of its SB3 base
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            separate_signature: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - README.md
  - Get started:
      - docs/start/installing.md
      - docs/start/tour.md
      - docs/start/glossary.md
  - How to:
      - docs/guides/comparing.md
      - docs/guides/own-loss.md
      - docs/guides/own-algorithm.md
      - docs/guides/own-environment.md
      - docs/guides/tuning.md
      - docs/guides/publishing.md
      - docs/guides/managing-results.md
      - docs/guides/cluster.md
      - docs/guides/rl-zoo.md
      - docs/guides/pixels.md
      - docs/guides/teachers-and-data.md
  - Tasks:
      - docs/tasks/overview.md
      - docs/tasks/research-benchmarks.md
      - docs/tasks/small-games.md
      - docs/tasks/board-games.md
      - docs/tasks/transfer.md
      - docs/tasks/muscle.md
      - docs/tasks/torcs.md
      - docs/tasks/malmo.md
  - Reference:
      - docs/reference/suite-file.md
      - docs/reference/study-file.md
      - docs/reference/commands.md
      - docs/reference/python.md
      - docs/reference/algorithms.md
      - docs/reference/compiling.md
      - docs/reference/reports.md
      - docs/reference/store.md
      - docs/reference/resuming.md
      - docs/reference/run-ids.md
      - docs/reference/speed.md
      - docs/reference/scores.md
  - Development:
      - CONTRIBUTING.md
      - docs/development/architecture.md
      - docs/development/extending.md
      - CHANGELOG.md
