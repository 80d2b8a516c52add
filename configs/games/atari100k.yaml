# @package _global_
# The 26 games of Atari 100k (Kaiser et al. 2020). Its budget is steps=1e5.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env: >-
        Alien, Amidar, Assault, Asterix, BankHeist, BattleZone, Boxing, Breakout,
        ChopperCommand, CrazyClimber, DemonAttack, Freeway, Frostbite, Gopher, Hero, Jamesbond,
        Kangaroo, Krull, KungFuMaster, MsPacman, Pong, PrivateEye, Qbert, RoadRunner, Seaquest,
        UpNDown
