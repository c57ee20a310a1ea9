"""From torch's operators to instructions, and from those to a program whose values have places in memory."""
