"""The checklist as JSON, HTML and images."""
