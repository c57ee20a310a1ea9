"""Keys of a step's `info`, and of the logger, that environments, learners and reports agree on."""

TASK_REWARD = "task_reward"  # the reward before clipping or shaping
EPISODE_CONTINUES = "episode_continues"  # the learner's episode ended (a lost life) but the task's did not
ACTION_MASK = "action_mask"  # the legal actions in the observation that comes with it
PHASE = "curriculum_phase"  # at the end of an episode: the phase that it was played in, from 0

# Logged by runs that have two domains.
SOURCE_STEPS, TARGET_STEPS = "domains/source_steps", "domains/target_steps"
