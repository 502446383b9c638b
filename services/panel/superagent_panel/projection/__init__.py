"""The lists, figures and search index that the panel keeps in Postgres."""
