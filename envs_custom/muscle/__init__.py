"""Bodies moved by muscles, on OpenSim and on MuJoCo. Each imports its simulator only when it is made."""

from rlathlon.envs_custom.muscle.elbow import Elbow
from rlathlon.envs_custom.muscle.prosthetics import Prosthetics
from rlathlon.envs_custom.muscle.run import Run
from rlathlon.envs_custom.muscle.walk import Walk

__all__ = ["Elbow", "Prosthetics", "Run", "Walk"]
