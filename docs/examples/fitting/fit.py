import glowcfg


class Settings(glowcfg.Config, conf="conf"):
    lr: float = glowcfg.flag(0.1, "The size of a step.")
    momentum: float = glowcfg.flag(0.0, "How much of the last step is kept.")
    steps: int = glowcfg.flag(20, "How many steps to take.")
    warmup: int = glowcfg.flag(0, "No longer used.")


@glowcfg.main(Settings)
def main(settings: Settings) -> dict[str, float]:
    """Looks for the lowest point of (x - 3)^2."""
    x = step = 0.0
    for _ in range(settings.steps):
        step = settings.momentum * step - settings.lr * 2 * (x - 3)
        x += step
    if abs(x) > 100:
        raise FloatingPointError("the fit diverged")
    print(f"x = {x:.3f}")
    return {"loss": (x - 3) ** 2}


if __name__ == "__main__":
    main()
