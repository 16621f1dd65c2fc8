global:
  scrape_interval: 15s
scrape_configs:
  - job_name: pods
    file_sd_configs:
      - files: [/targets/*.json]
