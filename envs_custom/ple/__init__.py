"""Five games of Norman Tasfi's PyGame Learning Environment (PLE), rewritten from their rules, with art of our own."""

from rlathlon.envs_custom.ple.catcher import Catcher
from rlathlon.envs_custom.ple.flappy_bird import FlappyBird
from rlathlon.envs_custom.ple.pixelcopter import Pixelcopter
from rlathlon.envs_custom.ple.pong import Pong
from rlathlon.envs_custom.ple.snake import Snake

__all__ = ["Catcher", "FlappyBird", "Pixelcopter", "Pong", "Snake"]
