"""Plain data that the layers above exchange."""
