site_name: vidtensor
site_dir: build/site
use_directory_urls: false # so that the site can be read from disk, without a server

theme:
  name: mkdocs
  navigation_depth: 3

nav:
  - Start:
      - index.md
      - install.md
      - migrating.md
  - Read video:
      - reading.md
      - sampling.md
      - transforms.md
      - output.md
      - audio.md
      - sources.md
      - probing.md
      - errors.md
      - conversion.md
      - gpu.md
      - integrations.md
  - Stream and write:
      - live.md
      - writing.md
  - Train:
      - training.md
      - recipes.md
      - clips.md
      - large-datasets.md
      - read-plans.md
      - frame-cache.md
      - bad-videos.md
      - decoder-options.md
      - resuming.md
      - distributed.md
  - Go faster:
      - speed.md
      - indexes.md
      - threads.md
      - performance.md
  - Reference:
      - api.md
      - frames.md
      - pixels.md
      - cli.md
      - c-api.md
  - Internals:
      - architecture.md

hooks: [docs/mkdocs_hooks.py]
exclude_docs: |
  mkdocs_hooks.py
  __pycache__/

validation:
  anchors: warn
  unrecognized_links: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: google
            filters: ["!^_", "!^(fold_into|output_size|resizes|is_random|recolours)$", "^__(getitem|iter|len|contains)__$"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
