"""From spans and saved logs to runs. Private: nothing here is a public interface."""
