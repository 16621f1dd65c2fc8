state:
  hostPath: "" # the file is written afresh at each start
shareProcessNamespace: true
volumes:
  - {name: nginx, emptyDir: {}}
volumeMounts:
  - {name: nginx, mountPath: /nginx}
sidecars:
  - name: nginx
    image: nginx:1.28
    command: [nginx, -e, stderr, -c, /etc/podbell/nginx.conf]
    ports:
      - {name: http, containerPort: 8080}
    securityContext:
      runAsNonRoot: true
      runAsUser: 65532 # podbell's user, or the hook could not signal it
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
    volumeMounts:
      - {name: config, mountPath: /etc/podbell, readOnly: true}
      - {name: nginx, mountPath: /nginx}
