"""A small training program in Hydra's usual style. It knows nothing of glowcfg."""

import logging
from dataclasses import dataclass

import hydra
from hydra.core.config_store import ConfigStore
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf

log = logging.getLogger(__name__)


@dataclass
class Trainer:
    max_epochs: int = 10
    clip: float = 5.0
    patience: int = 2


ConfigStore.instance().store(group="trainer", name="default", node=Trainer)
OmegaConf.register_new_resolver("half", lambda number: number / 2)


@hydra.main(version_base="1.3", config_path="conf", config_name="train")
def main(cfg: DictConfig) -> float:
    model, optimizer = instantiate(cfg.model), instantiate(cfg.optimizer)
    for _ in range(cfg.trainer.max_epochs):
        optimizer.step(model, cfg.trainer.clip)
    log.info("loss %.4f after %d epochs", model.loss(), cfg.trainer.max_epochs)
    return model.loss()


if __name__ == "__main__":
    main()
