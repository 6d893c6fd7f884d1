"""From a folder to a `Catalog`: import its Python, merge that with its YAML, and check the whole."""
