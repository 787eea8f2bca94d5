- id: specloom-review
  name: specloom review
  description: Show what the commit really changes, and stop it if it breaks a test.
  entry: specloom review --yes
  # These make only `failed` stop a commit. Give `args: []` to demand `verified`.
  args: [--allow-unverified]
  language: python
  # A deleted file changes behaviour too, and pre-commit lists none.
  always_run: true
  pass_filenames: false
  # The differences are worth reading even where the commit goes through.
  verbose: true
  stages: [pre-commit]
  minimum_pre_commit_version: 3.2.0
