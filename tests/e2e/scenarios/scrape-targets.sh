# shellcheck shell=bash
# A real Prometheus reads the file.

recipe scrape-targets ${E2E_PROMETHEUS_IMAGE:+--set "sidecars[0].image=$E2E_PROMETHEUS_IMAGE"}
targets() {
  fetch scrape-targets "$1" 9090 /api/v1/targets |
    jq -r '.data.activeTargets[] | select(.labels.namespace == "shop") | "\(.labels.pod) \(.scrapeUrl)"'
}

web_pod scraped "$NODE1" '.metadata.annotations =
  {"prometheus.io/scrape": "true", "prometheus.io/port": "8000", "prometheus.io/path": "/metrics.txt"}'
web_pod mistaken "$NODE1" '.metadata.annotations = {"prometheus.io/scrape": "true", "prometheus.io/port": "\"]"}'
running scraped mistaken
eventually "Prometheus discovers the pod, beside one with a bad annotation" \
  prints "scraped http://$(field shop pod/scraped .status.podIP):8000/metrics.txt" targets "$NODE1"
eventually "the other node's Prometheus has no target" prints "" targets "$NODE2"
delete scraped mistaken
eventually "Prometheus drops the pod" prints "" targets "$NODE1"
uninstall scrape-targets
