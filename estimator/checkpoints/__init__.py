"""Which checkpoint to restore, how a new one is committed, and which old ones stay."""
