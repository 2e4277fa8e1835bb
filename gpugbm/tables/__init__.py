"""From a user's numbers to bins."""
