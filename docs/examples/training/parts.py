"""What the configs' `_target_`s name."""


class Line:
    def __init__(self, slope: float, goal: float) -> None:
        self.slope, self.goal = slope, goal

    def loss(self) -> float:
        return (self.slope - self.goal) ** 2


class Descent:
    def __init__(self, lr: float) -> None:
        self.lr = lr

    def step(self, model: Line, clip: float) -> None:
        gradient = 2 * (model.slope - model.goal)
        model.slope -= self.lr * max(-clip, min(clip, gradient))
