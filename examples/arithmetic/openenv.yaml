spec_version: 1
name: "arithmetic"
runtime: envhost
app: arithmetic_env:ArithmeticEnv
validation:
  reward: {range: [0, 1], floor_margin: 0.5}
  resources: {cpu: 0.5, memory_mb: 256, disk_mb: 64, episode_timeout_s: 60}
  capabilities: {verifier: {kind: reward_channel}}
  types: {tags: [question-answering]}
