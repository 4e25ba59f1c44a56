"""Analysis of a document: compiling, running rules and experiments, caching and scheduling."""
