name: configdebug
description: >-
  Repair broken configuration files, graded by what they mean. A task is one file, with five attempts.
  With no task chosen, an episode goes through seven files, one of each format.
runtime: envhost
app: envhost_configdebug:ConfigDebug
tasks:
  - {id: task1_json, grader: "envhost_configdebug.graders:grade_task1_json"}
  - {id: task2_yaml, grader: "envhost_configdebug.graders:grade_task2_yaml"}
  - {id: task3_dockerfile, grader: "envhost_configdebug.graders:grade_task3_dockerfile"}
  - {id: task4_compose, grader: "envhost_configdebug.graders:grade_task4_compose"}
  - {id: task5_k8s, grader: "envhost_configdebug.graders:grade_task5_k8s"}
  - {id: task6_github_actions, grader: "envhost_configdebug.graders:grade_task6_github_actions"}
  - {id: task7_nginx, grader: "envhost_configdebug.graders:grade_task7_nginx"}
validation:
  reward: {range: [0.0, 0.99], floor_margin: 0.5}
  resources: {cpu: 1, memory_mb: 512, disk_mb: 64, episode_timeout_s: 600}
  capabilities: {verifier: {kind: reward_channel}}
  types: {tags: [configuration, debugging]}
