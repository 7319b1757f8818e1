"""The one training loop, and what it owns: optimisers, devices, checkpoints, selection."""
