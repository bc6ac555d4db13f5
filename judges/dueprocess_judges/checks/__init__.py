"""The built-in checks, one behaviour a module. `builtin.py` lists them in the order in which they run."""
