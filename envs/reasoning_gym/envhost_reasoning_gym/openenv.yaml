spec_version: 1
name: reasoning-gym
version: "1"
description: "Answer one generated question of arithmetic, algebra, logic, games or algorithms."
runtime: envhost
app: envhost_reasoning_gym:ReasoningGym
validation:
  reward: {range: [0, 1], floor_margin: 0.5}
  resources: {cpu: 1.0, memory_mb: 1024, disk_mb: 64, episode_timeout_s: 60}
  capabilities: {verifier: {kind: reward_channel}}
  types: {tags: [reasoning, question-answering]}
