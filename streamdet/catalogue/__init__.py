"""Common signals by name: each entry is a TOML file that gives a template and its options."""
