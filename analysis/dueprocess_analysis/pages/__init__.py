"""Reports for people: each is laid out once as sections of tables, which the terminal and the HTML page both show."""
