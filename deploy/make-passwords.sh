#!/bin/sh
# Writes random passwords to the .env file that Compose reads. It never replaces one.
set -eu
file="$(dirname "$0")/.env"
if [ -e "$file" ]; then
  echo "$file exists, and is left as it is. To start again, delete it and the volumes that use its passwords." >&2
  exit 1
fi

lines=""
for name in DUEPROCESS_ADMIN_KEY CLICKHOUSE_PASSWORD GRAFANA_ADMIN_PASSWORD GRAFANA_CLICKHOUSE_PASSWORD; do
  value=$(openssl rand -hex 32)
  lines="$lines$name=$value
"
done
umask 077
printf %s "$lines" >"$file"
echo "Wrote $file."
