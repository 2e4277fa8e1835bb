"""Around the boosting loop: holding rows out, watching metrics, and choosing the settings."""
