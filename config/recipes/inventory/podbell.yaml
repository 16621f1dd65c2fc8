listeners:
  - name: inventory
    match:
      labels: {register: "true"}
      hasIP: true
      finished: false # a finished pod still shows an IP that another may own by now
    resyncEvery: 1h # puts back what the inventory has lost
    exec:
      onCreated: [./register.sh]
      onDeleted: [./register.sh]
