listeners:
  - name: upstreams
    match:
      namespaces: [shop] # or any tenant could draw traffic with a label
      labels: {app: web}
      hasIP: true
      ready: true
      terminating: false # a terminating pod can stay ready
    rateLimit: {interval: 2s}
    file:
      path: /nginx/web.conf
      templateFile: web.conf.j2
      onChange: [./reload.sh]
