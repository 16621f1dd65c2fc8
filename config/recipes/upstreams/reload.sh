#!/bin/sh
# Fails until nginx has started, and podbell tries again.
set -eu

pid=$(cat /nginx/nginx.pid)
kill -HUP "$pid"
