"""The embedded block world, which plays a mission without Minecraft."""
