# Scrapes an envhost service on this machine. List each gateway as a separate target. Do not scrape a load balancer.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: envhost
    static_configs:
      - targets: ["127.0.0.1:8000"]
    # In `keys` mode, Prometheus needs a key. Create one, and uncomment the `authorization` setting:
    #   envhost keys create prometheus --max-sessions 0 > envhost.key
    # authorization:
    #   credentials_file: envhost.key
