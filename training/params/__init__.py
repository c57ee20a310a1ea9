"""A suite's `params`, checked and turned into typed values."""
