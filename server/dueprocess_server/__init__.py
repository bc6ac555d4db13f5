"""The command line, the API and the roles. Private: nothing here is a public interface."""
