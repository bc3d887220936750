"""`PowerLinkGLM`, with or without scale terms, and what all power-link models share."""
