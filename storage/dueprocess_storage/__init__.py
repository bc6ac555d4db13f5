"""The stream and the store. Private: nothing here is a public interface."""
