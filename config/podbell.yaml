# yaml-language-server: $schema=podbell.schema.json
#
# A configuration with one listener of each kind. Only a listener's name and kind are required.
# docs/configuration.md has every key. Check yours with `podbell check --config FILE`.

# The default is systemd's state directory, or else the user's. The chart passes its own.
stateDir: /var/lib/podbell

resync:
  timeout: 60s      # how long readiness waits for the listeners
  relistEvery: 30m  # list pods again, in case the watch missed something

log: {format: text, level: info}

server:                              # each is off when unset
  http: ":9470"                      # probes and metrics, never pod data
  socket: /run/podbell/podbell.sock  # for `podbell pods`, `backlog` and the like

host:
  cgroups: /sys/fs/cgroup  # the node's, to see when containers have stopped; the default
  proc: /proc              # the node's, for `podbell pods --pid`

# A change to this list takes effect within 5 s, with no restart.
listeners:
  # A log line for every pod that comes or goes.
  - name: events
    log: {}

  # A file of addresses, one per line, and a command to run when it changes.
  - name: upstreams
    match:                              # a pod must pass every key
      namespaces: [shop]
      labels: "app=web,tier in (a,b)"   # kubectl's syntax, or a plain map
      hasIP: true
      ready: true
    rateLimit: {interval: 500ms, burst: 1}  # the defaults
    timeout: 30s                            # the default, for each command or request
    file:
      path: /out/upstreams.txt
      template: |
        {% for pod in pods if port(pod, "http") -%}
        {{ hostport(pod.ips[0], port(pod, "http")) }}
        {% endfor -%}
      onChange: [touch, /out/reload]

  # A command for each pod that is deleted, once its containers have stopped.
  - name: cleanup
    match: {labels: {role: ci}}
    exec:
      onDeleted: [sh, -c, 'rm -rf "/cache/${PODBELL_POD_UID:?}"']

  # One request for each pod that starts to crash. A template that renders empty sends nothing.
  - name: crashes
    match: {minRestarts: 3}
    sticky: true
    webhook:
      url: https://alerts.example/in
      bearerTokenFile: /secrets/token
      perEvent: true
      template: |
        {% if event.type == "created" -%}
        {"text": "{{ event.pod.name }} keeps restarting on {{ node }}"}
        {% endif %}
