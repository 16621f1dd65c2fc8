# shellcheck shell=bash
# A real nginx is reloaded when its upstreams change.

web_pod web-1 "$NODE1" '.metadata.labels.app = "web"'
recipe upstreams --set "sidecars[0].image=$E2E_NGINX_IMAGE"
eventually "nginx proxies to the pod" prints web-1 fetch upstreams "$NODE1" 8080 /name
web_pod web-2 "$NODE1" '.metadata.labels.app = "web"'
eventually "after a reload, to a new pod too" prints web-2 fetch upstreams "$NODE1" 8080 /name
delete --wait=false web-1 web-2
uninstall upstreams
