# Scrapes a coordinator that was started with `--http 0.0.0.0:7461`. Paths are relative to this file.
rule_files:
  - warpfleet-rules.yml

scrape_configs:
  # The rule for a coordinator that is down goes by this name.
  - job_name: warpfleet
    scrape_interval: 30s
    static_configs:
      # The name must be one of the certificate's.
      - targets: ["coordinator.example.org:7461"]
    # Without TLS, leave out these two settings.
    scheme: https
    tls_config:
      # The ca.crt that `warpfleet setup` made.
      ca_file: warpfleet-ca.crt
    authorization:
      # From `warpfleet token create prometheus --role viewer`.
      credentials_file: warpfleet-token
