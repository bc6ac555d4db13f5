"""Telling who is calling: by a key, a login cookie or a sign-on proxy."""
