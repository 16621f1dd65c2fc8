listeners:
  - name: crashes
    match: {minRestarts: 3}
    sticky: true
    webhook:
      urlFile: /secrets/crash-alerts/url
      perEvent: true
      templateFile: message.json.j2
