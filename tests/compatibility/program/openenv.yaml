spec_version: 1
name: change
runtime: envhost
app: change_env:Change
validation:
  reward:
    range: [0, 1]
tasks:
  - id: small
    grader: change_env:grade_small
  - id: large
