"""Keys of a step's `info`, and of the logger, that environments, learners and reports agree on."""

# Our own have a prefix, so that no key of a user's environment is taken for one of them.
TASK_REWARD = "rlathlon/task_reward"  # the reward before clipping or shaping
EPISODE_CONTINUES = "rlathlon/episode_continues"  # the learner's episode ended (a lost life) but the task's did not
PHASE = "rlathlon/curriculum_phase"  # at the end of an episode: the phase that it was played in, from 0

ACTION_MASK = "action_mask"  # PettingZoo's key for the legal actions in the observation that comes with it

# Logged by runs that have two domains.
SOURCE_STEPS, TARGET_STEPS = "domains/source_steps", "domains/target_steps"
