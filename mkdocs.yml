site_name: symred
site_description: Symmetry reduction, and exactly equivariant models of dynamical systems
use_directory_urls: false # So that site/index.html works from the disk, without a server.
strict: true
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start: index.md
  - Learn:
      - Your own data: your-own-data.md
      - symred in Python: python.md
      - The method: method.md
      - Reading a report: report.md
      - Gallery: gallery.md
      - A notebook: notebook.md
  - Go further:
      - Choosing components: choosing-components.md
      - Finding the symmetry: finding-symmetry.md
      - Rotations and open domains: moving-frames.md
      - Meshes and scattered points: meshes.md
      - Parameters and inputs: parameters.md
      - Equations: equations.md
      - One law for every point: fields.md
      - SINDy autoencoders: sindy-autoencoders.md
      - Periodic orbits: orbits.md
      - Branches and bifurcations: branches.md
      - Studies: studies.md
      - Write a plugin: write-a-plugin.md
  - Look up:
      - Reading data: data.md
      - Commands and files: usage.md
      - Config files: config.md
      - Settings: settings.md
      - Built-in systems: systems.md
      - API reference: api.md
  - Results: results.md
  - Beside other libraries: comparison.md
  - Changelog: changelog.md
  - Working on symred: development.md

theme:
  name: material
  font: false
  palette: { primary: teal, accent: red }
  features: [navigation.sections, navigation.footer, content.code.copy]

hooks: [docs/hooks.py]

markdown_extensions:
  - admonition
  - attr_list
  - tables
  - toc: { permalink: true, toc_depth: 3 }
  - pymdownx.arithmatex: { generic: true }
  - pymdownx.highlight
  - pymdownx.snippets: { check_paths: true }
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., plugins]
          options:
            extensions: [docs/hooks.py:Doctests]
            heading_level: 3
            show_root_heading: true
            show_source: false
            separate_signature: true
            members_order: source
            filters: ["!^_"]
            docstring_section_style: list
            docstring_options: { warn_missing_types: false }
