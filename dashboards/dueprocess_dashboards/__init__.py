"""Grafana dashboards and the console. Private: nothing here is a public interface."""
