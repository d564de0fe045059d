"""The source ``wandb``: reads runs out of ``.wandb`` files, or from a server."""
