"""Models in the formats of other runtimes. Each format needs its own optional package."""
