"""What several folders share: errors, reading YAML, seeding, atomic files and the vector environment."""
