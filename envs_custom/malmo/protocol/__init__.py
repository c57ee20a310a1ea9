"""MalmoEnv 0.37.0 over TCP: a client for Minecraft, and a server for the embedded world."""
