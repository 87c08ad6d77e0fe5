"""The optimizer: the rewrite driver, Glow's passes and pipelines, and lowering."""
