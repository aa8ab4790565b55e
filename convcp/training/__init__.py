"""The one pipeline, which docs/architecture.md explains."""
