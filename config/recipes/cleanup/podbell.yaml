listeners:
  - name: cleanup
    match:
      labels: {scratch: "true"}
    concurrency: 8 # values.yaml has the memory for it
    timeout: 10m
    exec:
      onDeleted: [./remove.sh]
  # No `match`: the sweep spares the directory of every pod on the node, labelled or not.
  - name: sweep
    waitForStop: true # keeps a deleted pod in `pods` while its containers run
    timeout: 10m
    exec:
      command: [./sweep.sh]
