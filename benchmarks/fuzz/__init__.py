"""Malformed model files under right checksums, each loaded and used under caps. Linux only."""
