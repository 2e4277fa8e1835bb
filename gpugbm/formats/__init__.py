"""Files that hold a model. docs/model-files.md describes the format."""
