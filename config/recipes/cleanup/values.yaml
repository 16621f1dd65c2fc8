env:
  - {name: SCRATCH, value: /scratch}
volumes:
  - name: scratch
    hostPath: {path: /var/lib/pod-scratch, type: DirectoryOrCreate}
volumeMounts:
  - {name: scratch, mountPath: /scratch}
# Removing other users' files takes root and these two capabilities.
securityContext:
  runAsNonRoot: false
  runAsUser: 0
  runAsGroup: 0
  capabilities:
    add: [DAC_OVERRIDE, FOWNER]
