"""Per-frame logic that the nodes, the survey and the commands share."""
