listeners:
  - name: pool
    # No `hasIP`: a pod that still waits for its address is demand too.
    match: {hostNetwork: false, finished: false}
    rateLimit: {interval: 1s}
    resyncEvery: 5m # reminds a pool that has restarted
    exec:
      command: [./resize.sh]
