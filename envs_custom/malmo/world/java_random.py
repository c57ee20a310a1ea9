"""The generator that the documentation of java.util.Random specifies."""

_MULTIPLIER, _ADDEND, _MASK = 0x5DEECE66D, 11, 2**48 - 1


class JavaRandom:
    def __init__(self, seed: int) -> None:
        self._state = (seed ^ _MULTIPLIER) & _MASK

    def below(self, bound: int) -> int:
        if bound & (bound - 1) == 0:
            return bound * self._bits(31) >> 31
        while True:
            bits = self._bits(31)
            if bits - bits % bound + bound <= 2**31:  # or the last, short run of values would be favoured
                return bits % bound

    def fraction(self) -> float:
        return self._bits(24) / 2**24

    def _bits(self, count: int) -> int:
        self._state = (self._state * _MULTIPLIER + _ADDEND) & _MASK
        return self._state >> (48 - count)
