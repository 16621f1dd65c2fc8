# A pod that leaves /var/lib/pod-scratch/<its UID> on its node.
apiVersion: v1
kind: Pod
metadata:
  name: builder
  labels: {scratch: "true"}
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: main
      image: busybox:1.37
      command: [sh, -c, "touch /scratch/output && exec sleep 3600"]
      env:
        - name: POD_UID
          valueFrom: {fieldRef: {fieldPath: metadata.uid}}
      volumeMounts:
        - {name: scratch, mountPath: /scratch, subPathExpr: $(POD_UID)}
  volumes:
    - name: scratch
      hostPath: {path: /var/lib/pod-scratch, type: DirectoryOrCreate}
