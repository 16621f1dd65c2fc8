listeners:
  - name: targets
    match:
      annotations: {prometheus.io/scrape: "true"}
      hasIP: true
      finished: false # a finished pod still shows an IP that another may own by now
    file:
      path: /targets/pods.json
      templateFile: targets.json.j2
