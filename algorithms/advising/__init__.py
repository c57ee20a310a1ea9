"""A DQN that may ask a teacher for a limited number of actions."""
