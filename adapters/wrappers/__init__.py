"""What an algorithm's settings put around a task."""
