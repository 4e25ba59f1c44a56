"""One file for each rule: it turns facts into findings and proposals, and does no I/O."""
