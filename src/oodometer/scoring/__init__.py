"""From samples to evidence to scores, through the cache."""
