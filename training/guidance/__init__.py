"""Help for a learner: a teacher, a coach, a curriculum, a start from other weights, and recorded data."""
