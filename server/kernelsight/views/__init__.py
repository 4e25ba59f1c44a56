"""Text made from facts: hovers, lenses, hints, machine code and the report page."""
