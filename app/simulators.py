"""For an environment of your own whose steps are compiled."""

from rlathlon.envs_custom.compiled.env import CompiledEnv

__all__ = ["CompiledEnv"]
