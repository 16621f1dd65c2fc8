listeners:
  - name: pid-limit
    match:
      annotations: example.com/max-pids
      hasIP: true # by then the cgroup exists
      finished: false
    track: [annotations.example.com/max-pids] # a change or removal undoes the limit at once
    exec:
      onCreated: [./limit.sh]
      onDeleted: [./limit.sh]
