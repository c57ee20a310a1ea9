# DARC's settings per task. The class's defaults follow its authors', with one update for each source step.

# Their published commands hold the correction back for 100,000 source steps.
transfer/*: {correction_starts: 10_000}
