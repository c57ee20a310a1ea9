"""Keys of a step's `info` by which a training-only wrapper keeps the episode statistics true to the task."""

TASK_REWARD = "task_reward"  # the reward before clipping or shaping
EPISODE_CONTINUES = "episode_continues"  # the learner's episode ended (a lost life) but the task's did not
