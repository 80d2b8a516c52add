"""The names of Atari games, in any of their spellings."""

import re
from functools import cache

from dqn.errors import BadInput

_ID = re.compile(r"(?:ale_py:)?(?:ale/)?(\w+?)(?:noframeskip|deterministic)?(?:-v([045]))?")
_PROTOCOL_OF_VERSION = {"0": "sticky", "4": "classic", "5": "sticky"}
_TWO_PLAYER_ONLY = {"Combat", "Joust", "MazeCraze", "Warlords"}


@cache
def roms() -> dict[str, str]:
    """Each single-player game's ROM, by the game's name: `{"MsPacman": "ms_pacman", ...}`."""
    from ale_py.roms import get_all_rom_ids

    named = {rom.title().replace("_", ""): rom for rom in sorted(get_all_rom_ids())}
    return {name: rom for name, rom in named.items() if name not in _TWO_PLAYER_ONLY}


def find_game(env: str, protocol: str = "auto") -> tuple[str, str] | None:
    """The game's name and protocol, or None if `env` is not an Atari game."""
    match = _ID.fullmatch(env.lower())
    if match is None:
        return None
    names = {name.lower(): name for name in (*roms(), *_TWO_PLAYER_ONLY)}
    game = names.get(match[1].replace("_", ""))
    if game is None or _belongs_to_another(env, match[2]):
        return None
    if game in _TWO_PLAYER_ONLY:
        raise BadInput(f"env={env}: {game} needs two players, and the emulator has one.")
    implied = _PROTOCOL_OF_VERSION.get(match[2])
    if implied and protocol not in ("auto", implied):
        raise BadInput(
            f"env={env} means the {implied} protocol, and atari.protocol={protocol} conflicts "
            f"with it. Use env={game} to choose the protocol yourself."
        )
    return game, implied or ("sticky" if protocol == "auto" else protocol)


def _belongs_to_another(env: str, version: str | None) -> bool:
    """Games have common names, and someone's own `Tetris-v0` is not the cartridge."""
    from gymnasium import registry

    if env in registry:
        return not str(registry[env].entry_point).startswith("ale_py")
    return version == "0"
