site_name: tmlekit
site_description: Targeted maximum likelihood estimation, assembled from plugins
strict: true
use_directory_urls: false

theme:
  name: material
  font: false  # the reader's own fonts, so that nothing is fetched
  palette: {primary: blue grey, accent: blue}
  icon: {logo: material/target}
  features: [content.code.copy, navigation.sections, navigation.tabs, navigation.footer]
extra_css: [styles/site.css]
extra_javascript: [scripts/search.js]
extra: {generator: false}

plugins:
  - search:
      # Words end at dots, hyphens and brackets too, so that `TMLE.fit` and `--n-jobs` are found.
      separator: '[\s\-,:!=\[\]()"`/|]+|\.(?!\d)|&[lg]t;'
      pipeline: [trimmer]  # a stemmed word would not match the prefix that is typed
hooks: [docs/hooks/examples.py, docs/hooks/reference.py, docs/hooks/formulas.py]
exclude_docs: |
  /hooks/
  /tests/

markdown_extensions:
  - attr_list
  - toc: {permalink: true, toc_depth: 4}
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.arithmatex: {generic: true}

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start:
      - index.md
      - choosing.md
  - Tutorials:
      - getting-started.md
      - method.md
      - rhc.md
      - target-trial.md
      - from-r.md
  - How to:
      - Prepare the table:
          - data.md
          - gaps.md
          - sites.md
          - checks.md
          - visits.md
          - command-line.md
      - Allow for the design:
          - trials.md
          - surveys.md
          - case-control.md
      - Ask a question:
          - estimands.md
          - policies.md
          - modification.md
          - conditional-effects.md
          - learned-rules.md
          - doses.md
          - mediation.md
      - Follow people over time:
          - survival.md
          - longitudinal.md
          - survival-steps.md
          - msm.md
      - Judge and publish:
          - diagnostics.md
          - sensitivity.md
          - reports.md
      - Plan and simulate:
          - sample-size.md
          - rehearsal.md
          - simulation.md
          - stores.md
          - double-robustness.md
          - worlds.md
          - combinations.md
  - Reference:
      - Options:
          - estimators.md
          - learners.md
          - methods.md
      - Evidence:
          - intervals.md
          - real-tables.md
          - studies.md
          - performance.md
      - Names:
          - api.md
          - api-studies.md
          - commands.md
  - Extending:
      - plugins.md
      - paper-to-plugin.md
      - contracts.md
      - api-plugins.md
      - architecture.md
