# No optimisation: only the lowering that the backend needs.
optimize: false
