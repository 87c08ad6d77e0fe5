import hydra

import glowcfg


@hydra.main(config_path="conf", config_name="config", version_base=None)
def main(cfg):
    print(cfg.rounds, glowcfg.from_hydra(cfg.compiler).changed())


main()
