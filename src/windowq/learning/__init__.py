"""From steps, or from exact quantities, to a policy."""
