"""One run: build, learn, evaluate, checkpoint, resume. Only `spec` and `provenance` import without torch."""
