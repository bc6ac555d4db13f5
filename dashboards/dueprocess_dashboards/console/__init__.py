"""The web console's pages: templates, styles, a small script, and the geometry of the charts."""
