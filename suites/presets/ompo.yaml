# OMPO's settings per task. Its authors use one set throughout, and the class's defaults are theirs.

transfer/*: {}
mujoco/*: {}
# Ours, and not tuned. Its episodes never end early, so an offset would only shift every value.
classic/Pendulum: {reward_offset: 0, learning_starts: 1000, gradient_steps: 1, learning_rate: 1e-3}
