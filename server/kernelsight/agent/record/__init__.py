"""Notes launches inside the user's own program. It imports only the standard library, and never raises into it."""
