spec_version: 1
name: support_desk
runtime: envhost
app: support_desk:SupportDesk
validation:
  reward: {range: [0, 1], floor_margin: 0.5}
  resources: {cpu: 0.5, memory_mb: 256, disk_mb: 64, episode_timeout_s: 600}
  capabilities: {verifier: {kind: reward_channel}}
  types: {tags: [tools]}
