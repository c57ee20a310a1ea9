"""Malmo missions: in a block world of ours, which is not Minecraft, or on a MalmoEnv server."""
