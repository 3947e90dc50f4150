"""From a tape to a plan: groups, the backward pass, and memory."""
