"""What `precision: bfloat16` would do to a model's speed on this processor."""

from stable_baselines3.common.base_class import BaseAlgorithm

from rlathlon.algorithms.base.compiled import CompiledAlgorithm
from rlathlon.algorithms.base.fitting_spaces import has_images
from rlathlon.tape.engine.bfloat16 import MULTIPLIES_PAIRS
from rlathlon.training.devices import gpu_count
from rlathlon.training.spec import Workload

# In one sample's forward pass through all networks. SAC with 256x256 has 670,000, and a policy of 64x64 has 18,000.
_WORTH_A_HINT, _TOO_FEW = 500_000, 100_000


def precision_advice(model: BaseAlgorithm, device: str | None, workload: Workload) -> tuple[bool, list[str]]:
    """Whether a model in float32 would gain, and a note for one in bfloat16 that loses."""
    is_auto = device == "auto" or (device is None and has_images(model.observation_space))
    is_on_cpu = not gpu_count() if is_auto else device in (None, "cpu")
    if not (isinstance(model, CompiledAlgorithm) and is_on_cpu):
        return False, []
    if model.precision == "float32":
        return MULTIPLIES_PAIRS and workload.operations >= _WORTH_A_HINT, []
    if not MULTIPLIES_PAIRS:
        return False, ["bfloat16 makes it slower on this processor. It gains on AMD's, from Zen 4 on."]
    return False, ["its networks are too small to gain from bfloat16."] if workload.operations < _TOO_FEW else []
