"""Every prompt and fixed notice, as Markdown with Jinja placeholders."""
