spec_version: 1
name: "chores"
runtime: envhost
app: harbor_tasks:Tasks
validation:
  reward:
    range: [0, 1]
