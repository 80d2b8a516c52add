# @package _global_
# Atari-5 (Aitchison et al. 2023): five games that predict the median of all 57.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env: >-
        BattleZone, DoubleDunk, NameThisGame, Phoenix, Qbert
