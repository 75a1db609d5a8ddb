# `make docs` builds the manual into build/site. Any warning fails the build.
site_name: envhost
site_description: Host reinforcement-learning environments for LLM agents.
site_dir: build/site
use_directory_urls: false # The pages then also work when they are opened as files.
strict: true

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

# docsite/hooks.py adds the files outside docs/ that pages link to, below repository/.
hooks: [docsite/hooks.py]
not_in_nav: /repository/

theme:
  name: material
  font: false # The theme's fonts would be loaded from Google.
  features: [navigation.footer, navigation.top, content.code.copy, toc.follow]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }
extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      # A heading gets the same anchor as on GitHub.
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [libs/envhost, agents]
          options:
            allow_inspection: false # Only the source is read, so that nothing imports torch.
            docstring_style: google
            docstring_section_style: list
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            show_symbol_type_heading: true

nav:
  - Home: README.md
