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
            extensions: [docsite/members.py]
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
  - getting-started.md
  - Tutorials:
      - tutorials/game.md
      - tutorials/questions.md
      - tutorials/tools.md
      - tutorials/support-desk.md
      - tutorials/shell.md
  - Guides:
      - Writing environments:
          - guides/writing/checking.md
          - guides/writing/editing.md
          - guides/writing/model-calls.md
          - guides/writing/model-replies.md
      - Playing:
          - guides/playing/client.md
          - guides/playing/mcp.md
          - guides/playing/dashboard.md
          - guides/playing/playground.md
          - guides/playing/dashboard-runs.md
      - Evaluating:
          - guides/evaluating/evaluate.md
          - guides/evaluating/models.md
          - guides/evaluating/reports.md
          - guides/evaluating/compare.md
          - guides/evaluating/episodes.md
          - guides/evaluating/statistics.md
          - guides/evaluating/export.md
          - guides/evaluating/grading.md
          - guides/evaluating/judge.md
      - Training:
          - guides/training/train.md
          - guides/training/monitor.md
          - guides/training/results.md
          - guides/training/adapters.md
          - guides/training/rollouts.md
          - guides/training/own-runs.md
          - guides/training/traces.md
          - guides/training/model-proxy.md
      - Hosting others:
          - guides/hosting/openenv-servers.md
          - guides/hosting/openenv-folders.md
          - guides/hosting/openenv-replays.md
          - guides/hosting/harbor.md
      - Operating:
          - guides/operating/deploying.md
          - guides/operating/compose.md
          - guides/operating/compose-environments.md
          - guides/operating/kubernetes.md
          - guides/operating/space.md
          - guides/operating/reverse-proxy.md
          - guides/operating/access.md
          - guides/operating/storage.md
          - guides/operating/sandbox.md
          - guides/operating/monitoring.md
          - guides/operating/replays.md
          - guides/operating/backup.md
          - guides/operating/upgrading.md
          - guides/operating/troubleshooting.md
  - Environments:
      - repository/envs/configdebug/README.md
      - repository/envs/aegis/README.md
      - repository/envs/cloudarena/README.md
      - repository/envs/reasoning_gym/README.md
      - Examples:
          - repository/examples/arithmetic/README.md
          - repository/examples/support_desk/README.md
          - repository/examples/repair/README.md
  - Reference:
      - reference/commands.md
      - reference/configuration.md
      - reference/settings.md
      - reference/api.md
      - reference/routes.md
      - reference/environment.md
      - reference/datasets.md
      - reference/tools.md
      - reference/shell.md
      - reference/traces.md
      - reference/limits.md
      - reference/platforms.md
      - reference/performance.md
      - Python API:
          - reference/python/envhost.md
          - reference/python/client.md
          - reference/python/checker.md
          - reference/python/views.md
          - reference/python/verifiers.md
          - reference/python/traces.md
          - reference/python/adapters.md
          - reference/python/evaluation.md
          - reference/python/training.md
  - Concepts:
      - concepts/episodes.md
      - concepts/rewards.md
      - Design:
          - architecture.md
          - concepts/journal.md
          - concepts/replicas.md
          - concepts/shells.md
          - concepts/subsystems.md
          - concepts/networking.md
      - concepts/glossary.md
  - contributing.md
