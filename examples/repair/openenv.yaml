spec_version: 1
name: repair
runtime: envhost
app: repair_env:Repair
validation:
  reward: {range: [0, 1], floor_margin: 0.5}
  resources: {cpu: 0.5, memory_mb: 256, disk_mb: 64, episode_timeout_s: 600}
  capabilities: {verifier: {kind: reward_channel}}
  types: {tags: [shell]}
