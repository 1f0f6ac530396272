site_name: tmlekit
site_description: Targeted maximum likelihood estimation, assembled from plugins
theme: readthedocs
strict: true

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - index.md
  - getting-started.md
  - from-r.md
  - Analysis:
      - data.md
      - checks.md
      - surveys.md
      - estimands.md
      - policies.md
      - modification.md
      - conditional-effects.md
      - learned-rules.md
      - doses.md
      - mediation.md
      - longitudinal.md
      - visits.md
      - survival-steps.md
      - target-trial.md
      - survival.md
      - msm.md
      - command-line.md
  - Estimation:
      - method.md
      - methods.md
      - estimators.md
      - learners.md
      - intervals.md
  - Results:
      - diagnostics.md
      - sensitivity.md
      - reports.md
      - rhc.md
  - Simulation:
      - simulation.md
      - double-robustness.md
      - studies.md
  - Extending:
      - plugins.md
      - paper-to-plugin.md
      - contracts.md
      - architecture.md
  - Reference:
      - api.md
      - performance.md
