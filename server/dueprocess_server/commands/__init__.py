"""One module for each command. Private: nothing here is a public interface."""
