"""Tables and traces as text, Markdown, Mermaid, DOT and HTML. Whatever a user named stays text in all of them."""
