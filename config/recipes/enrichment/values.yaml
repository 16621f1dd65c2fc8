state:
  hostPath: "" # no listener has any
volumes:
  - name: shared
    hostPath: {path: /run/podbell-shared, type: DirectoryOrCreate}
volumeMounts:
  - {name: shared, mountPath: /run/podbell-shared}
# The kubelet makes the directory for root alone.
initContainers:
  - name: own-shared
    image: busybox:1.37
    command: [chown, "65532:65532", /run/podbell-shared]
    securityContext:
      runAsUser: 0
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL], add: [CHOWN]}
    volumeMounts:
      - {name: shared, mountPath: /run/podbell-shared}
