"""The compiled arithmetic. Everything is float32; a batch is stored as (features, samples) unless a name says rows."""
