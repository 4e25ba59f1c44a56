"""Open documents: their versions, what an edit reaches, and what is shown meanwhile."""
