"""GitHub as a Source: issues, reviews and CI come in; replies, pushes and pull requests go out."""
