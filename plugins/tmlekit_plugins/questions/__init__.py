"""A folder for each question. Each is a plugin of its own, which uses only the public names of tmlekit."""
