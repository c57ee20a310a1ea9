"""The compiled arithmetic. Networks are float32; a batch is (features, samples) unless a name says rows.

A constant handed to another kernel is written `np.intp(1)`: numba would compile the callee again for a literal.
"""
