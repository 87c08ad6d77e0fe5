"""The Hydra config groups. Hydra finds a folder as `pkg://glowcfg.conf` only if it is a package."""
