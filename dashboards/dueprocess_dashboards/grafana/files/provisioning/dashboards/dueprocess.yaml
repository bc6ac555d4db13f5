apiVersion: 1
providers:
  - name: dueprocess
    type: file
    folder: Dueprocess
    options:
      path: /etc/grafana/dueprocess
