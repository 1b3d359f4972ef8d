# Scrapes one Muster cluster. List your own heads and nodes, each at its --http, and write the token beside this file:
#
#   muster metrics token > muster-metrics-token
#
# If they have --http-cert, add `scheme: https` to both jobs.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: muster-head
    authorization:
      credentials_file: muster-metrics-token
    static_configs:
      - targets: ["127.0.0.1:7401"]

  - job_name: muster-node
    authorization:
      credentials_file: muster-metrics-token
    static_configs:
      - targets: ["127.0.0.1:7403"]
