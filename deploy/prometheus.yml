# Scrapes the processes of compose.yaml from the same network. See docs/monitoring.md.
rule_files: [alerts.yml]

scrape_configs:
  # The API's /metrics takes a token. This file holds the value of INTURN_ADMIN_READ_TOKEN.
  - job_name: inturn-api
    authorization: { credentials_file: /run/secrets/inturn_admin_read_token }
    dns_sd_configs: [{ names: [api], type: A, port: 3000 }]

  # A worker's status port takes none.
  - job_name: inturn-worker
    dns_sd_configs: [{ names: [worker], type: A, port: 3000 }]
