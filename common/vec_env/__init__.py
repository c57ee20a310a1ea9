"""SB3 vector environments without the per-step copies and bookkeeping."""

from rlathlon.common.vec_env.lean import LeanVecEnv
from rlathlon.common.vec_env.normalize import LeanVecNormalize
from rlathlon.common.vec_env.stepping import fastest_step

__all__ = ["LeanVecEnv", "LeanVecNormalize", "fastest_step"]
