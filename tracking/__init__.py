"""The store, whose run folders are the truth, and MLflow, which mirrors them."""
